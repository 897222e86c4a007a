import { useEffect, useState } from 'preact/hooks';
import type * as views from '../../../../api-views.js';

const REFRESH_MS = 1_000;
const PATIENCE_MS = 8_000;
/** A question that takes long is asked less often, so an open page costs the mediator a small share of its time. */
const REST_PER_WORK = 10;
const TOKEN_KEY = 'esperanto-admin-token';

export interface Answers {
  status: views.StatusView;
  devices: views.Listing<views.DeviceView>;
  mailboxes: views.Listing<views.MailboxView>;
  subscriptions: views.Listing<views.SubscriptionView>;
  handovers: views.Listing<views.HandoverView>;
  losses: views.Listing<views.LossView>;
  calls: views.CallsView;
}

export type Query = Readonly<Record<string, string>>;

export interface Trouble {
  readonly kind: 'token' | 'refused' | 'lost';
  readonly message: string;
  /** Where a mediator keeps the token that it made for itself. */
  readonly tokenFile?: string | undefined;
}

export interface Live<Answer> {
  /** The latest, which stays while the mediator is lost. */
  readonly answer?: Answer;
  readonly answeredAt?: Date;
  readonly trouble?: Trouble;
}

/** The token lasts as long as the tab, and travels only in a header. */
export const token = {
  get: (): string | null => sessionStorage.getItem(TOKEN_KEY),
  set: (value: string): void => sessionStorage.setItem(TOKEN_KEY, value),
  forget: (): void => sessionStorage.removeItem(TOKEN_KEY),
};

/** Asks again and again while the page is in view. Addresses are relative, so a proxy may serve it under any path. */
export function useLive<Route extends keyof Answers>(route: Route, query: Query = {}): Live<Answers[Route]> {
  const [live, setLive] = useState<Live<Answers[Route]>>({});
  const url = `api/${route}?${new URLSearchParams(query).toString()}`;
  useEffect(() => {
    const leaving = new AbortController();
    let timer: number | undefined;
    async function refresh(): Promise<void> {
      const beganAtMs = performance.now();
      const news = document.hidden ? undefined : await ask<Answers[Route]>(url, leaving.signal);
      if (leaving.signal.aborted) return;
      if (news !== undefined) setLive((before) => (news.trouble?.kind === 'lost' ? { ...before, ...news } : news));
      if (news?.trouble?.kind === 'token') return;
      const restMs = news?.answer === undefined ? 0 : REST_PER_WORK * (performance.now() - beganAtMs);
      timer = setTimeout(() => void refresh(), Math.max(REFRESH_MS, restMs));
    }
    void refresh();
    return () => {
      leaving.abort();
      clearTimeout(timer);
    };
  }, [url]);
  return live;
}

async function ask<Answer>(url: string, leaving: AbortSignal): Promise<Live<Answer>> {
  const bearer = token.get();
  try {
    const response = await fetch(url, {
      headers: bearer === null ? {} : { authorization: `Bearer ${bearer}` },
      signal: AbortSignal.any([leaving, AbortSignal.timeout(PATIENCE_MS)]),
    });
    // The mediator that serves this page also writes the answers, from the same types.
    const body: { json(): Promise<Answer & Omit<Trouble, 'kind'>> } = response;
    const answer = await body.json();
    if (response.ok) return { answer, answeredAt: new Date() };
    const kind = response.status === 401 ? 'token' : response.status === 503 ? 'lost' : 'refused';
    return { trouble: { kind, message: answer.message, tokenFile: answer.tokenFile } };
  } catch {
    return { trouble: { kind: 'lost', message: 'The mediator does not answer.' } };
  }
}

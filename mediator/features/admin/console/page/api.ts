import { useEffect, useState } from 'preact/hooks';
import type * as views from '../../../../api-views.js';

const REFRESH_MS = 1_000;
const PATIENCE_MS = 8_000;
const ORDER_PATIENCE_MS = 300_000;
/** After this long without an answer, what is shown is marked as old. A search may have to wait for other mediators. */
const OVERDUE_MS = { usual: 2_000, search: 5_000 } as const;
/** A question that keeps taking long is asked less often, so an open page costs the mediator a small share of its time. */
const REST = { perWork: 10, longestMs: 5_000 } as const;
const ANSWERS_KEPT = 20;
/** One proxy may serve the consoles of several mediators, and none should be sent another's token. */
const TOKEN_KEY = `esperanto-admin-token ${location.pathname}`;

export interface Answers {
  status: views.StatusView;
  devices: views.Listing<views.DeviceView>;
  mailboxes: views.Listing<views.MailboxView>;
  subscriptions: views.Listing<views.SubscriptionView>;
  services: views.Listing<views.ServiceView>;
  handovers: views.Chronicle<views.HandoverView>;
  losses: views.Chronicle<views.LossView>;
  'lost-events': views.Listing<views.LostEventsView>;
  calls: views.CallsView;
  'dead-letters': views.DeadLettersView;
}

export type Query = Readonly<Record<string, string>>;

export interface Trouble {
  /** `closed` is a mediator that answers, but does not serve its domain now. */
  readonly kind: 'token' | 'refused' | 'slow' | 'lost' | 'closed';
  readonly message: string;
  /** Where a mediator keeps the token that it made for itself. */
  readonly tokenFile?: string | undefined;
  /** These two are known of one that is closed. */
  readonly readiness?: views.Readiness | undefined;
  readonly domain?: string | undefined;
}

export interface Live<Answer> {
  /** The latest, which stays while the mediator is away. */
  readonly answer?: Answer | undefined;
  readonly answeredAt?: Date | undefined;
  readonly trouble?: Trouble | undefined;
}

type Failure = Omit<Trouble, 'kind'> & { readonly needsToken?: boolean };

const SLOW: Trouble = { kind: 'slow', message: 'The mediator is slow to answer.' };
const LOST: Trouble = { kind: 'lost', message: 'The mediator does not answer.' };

/** The last answer to each recent question, so that a view can be opened again while the mediator is away. */
const kept: { readonly [Route in keyof Answers]: Map<string, Live<Answers[Route]>> } = {
  status: new Map(),
  devices: new Map(),
  mailboxes: new Map(),
  subscriptions: new Map(),
  services: new Map(),
  handovers: new Map(),
  losses: new Map(),
  'lost-events': new Map(),
  calls: new Map(),
  'dead-letters': new Map(),
};

/** The token lasts as long as the tab, and travels only in a header. */
export const token = {
  get: (): string | null => sessionStorage.getItem(TOKEN_KEY),
  set: (value: string): void => sessionStorage.setItem(TOKEN_KEY, value),
  forget: (): void => {
    sessionStorage.removeItem(TOKEN_KEY);
    for (const answers of Object.values(kept)) answers.clear();
  },
};

/**
 * Asks again and again while the page is in view. Addresses are relative, so a proxy may serve it under any path. When the
 * query changes, the old answer stays only until there is an answer or trouble.
 */
export function useLive<Route extends keyof Answers>(route: Route, query: Query = {}): Live<Answers[Route]> {
  const [live, setLive] = useState<Live<Answers[Route]>>({});
  const url = `api/${route}?${new URLSearchParams(query).toString()}`;
  useEffect(() => {
    const [leaving, answers] = [new AbortController(), kept[route]];
    let timer: number | undefined;
    let lastWorkMs = 0;
    let lastTrouble: Trouble | undefined;
    function show(news: Live<Answers[Route]>): void {
      lastTrouble = news.trouble;
      if (news.trouble?.kind === 'token' || news.trouble?.kind === 'refused') return setLive(news);
      if (news.trouble !== undefined) return setLive({ ...answers.get(url), ...news });
      answers.delete(url);
      answers.set(url, news);
      for (const old of [...answers.keys()].slice(0, -ANSWERS_KEPT)) answers.delete(old);
      setLive(news);
    }
    async function refresh(): Promise<void> {
      if (document.hidden) return void (timer = setTimeout(() => void refresh(), REFRESH_MS));
      const beganAtMs = performance.now();
      const overdueMs = route === 'calls' || route === 'dead-letters' ? OVERDUE_MS.search : OVERDUE_MS.usual;
      timer = setTimeout(() => show({ trouble: lastTrouble?.kind === 'lost' ? LOST : SLOW }), overdueMs);
      const news = await ask<Answers[Route]>(
        url,
        'GET',
        AbortSignal.any([leaving.signal, AbortSignal.timeout(PATIENCE_MS)]),
      );
      if (leaving.signal.aborted) return;
      clearTimeout(timer);
      show(news);
      if (news.trouble?.kind === 'token') return;
      // One slow answer is a pause of the mediator or the network, and says nothing of what the question costs.
      const workMs = news.answer === undefined ? 0 : performance.now() - beganAtMs;
      const restMs = Math.min(REST.perWork * Math.min(workMs, lastWorkMs), REST.longestMs);
      lastWorkMs = workMs;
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

export function order<Answer>(route: string, query: Query): Promise<Live<Answer>> {
  return ask(`api/${route}?${new URLSearchParams(query).toString()}`, 'POST', AbortSignal.timeout(ORDER_PATIENCE_MS));
}

async function ask<Answer>(url: string, method: 'GET' | 'POST', signal: AbortSignal): Promise<Live<Answer>> {
  const bearer = token.get();
  try {
    const response = await fetch(url, {
      headers: { 'esperanto-console': '1', ...(bearer !== null && { authorization: `Bearer ${bearer}` }) },
      method,
      signal,
    });
    // The mediator that serves this page also writes the answers, from the same types.
    const body: { json(): Promise<Answer & Failure> } = response;
    const answer = await body.json();
    if (response.ok) return { answer, answeredAt: new Date() };
    const { message = LOST.message, tokenFile, readiness, domain } = answer;
    return { trouble: { kind: kindOf(response.status, answer), message, tokenFile, readiness, domain } };
  } catch {
    return { trouble: LOST };
  }
}

function kindOf(status: number, { needsToken, readiness }: Failure): Trouble['kind'] {
  if (status === 401 || needsToken === true) return 'token';
  if (readiness !== undefined) return 'closed';
  return status >= 500 ? 'lost' : 'refused';
}

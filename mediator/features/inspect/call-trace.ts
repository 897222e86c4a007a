import { invalid, quote } from '../../../shared/base/errors.js';
import { compareText } from '../../../shared/base/text.js';
import { isMailboxName } from '../../../shared/protocol/address.js';
import type { CallQuery, CallState, CallsView, CallView } from '../../api-views.js';
import type { Needs } from '../../store/journal.js';
import type { DeviceManager } from '../../routing/device-manager.js';
import type { Directory } from '../../routing/directory.js';
import { IdPattern, NamePattern } from './call-pattern.js';
import { CallSearch, type Finding, type SearchParts } from './call-search.js';
import { walk } from './listing.js';
import type { NeighbourSearch } from './neighbour-search.js';
import { explainWait } from './wording.js';

type Context = Needs<'domain' | 'clock' | 'journal'>;

const MOST_SHOWN = 60;
/** Where mediators differ, the earliest of these is the truth of the call. A copy that still waits outlives one that was lost. */
const PRECEDENCE: readonly CallState[] = [
  ...(['dead', 'withdrawn', 'replaced', 'done', 'running', 'waiting'] as const),
  ...(['refused', 'expired', 'dropped', 'forwarded'] as const),
];

export interface TraceParts extends SearchParts {
  readonly devices: Pick<DeviceManager, 'connectionOf' | 'isOnline'>;
  readonly directory: Directory;
  readonly neighbourSearch: Pick<NeighbourSearch, 'ask'>;
}

/** A name as it was typed, and the device that it means if that is clear. */
interface Named {
  readonly pattern: NamePattern;
  readonly device: string | undefined;
}

/** Follows calls wherever they went, by joining what every mediator knows of them. */
export class CallTracer {
  readonly #context: Context;
  readonly #parts: TraceParts;

  constructor(context: Context, parts: TraceParts) {
    this.#context = context;
    this.#parts = parts;
  }

  async trace(query: CallQuery): Promise<CallsView> {
    const { links, neighbourSearch } = this.#parts;
    const id = query.id === undefined ? undefined : parseId(query.id);
    const [from, to] = [await this.#resolve(query.from), await this.#resolve(query.to)];
    const pattern = { id, from: from?.pattern, to: to?.pattern };
    const others = links.domains.toSorted();
    const [own, ...answers] = await Promise.all([
      new CallSearch(this.#context, this.#parts, pattern, 'everything').run(),
      ...others.map((domain) => neighbourSearch.ask(domain, pattern)),
    ]);
    const unasked = others.filter((_, index) => answers[index] === undefined);
    const all = [own, ...answers].flatMap((findings) => findings ?? []);
    const calls = join(all.flatMap(({ found }) => found));
    const isCut = calls.length > MOST_SHOWN || all.some(({ complete }) => !complete);
    const [first] = calls;
    const shown = calls.slice(0, MOST_SHOWN);
    const summary = [
      first === undefined
        ? this.#explainAbsence(from, to, isCut || unasked.length > 0)
        : id?.is(first.id) === true
          ? (first.reply ? 'The call has been answered, and this is about its reply. ' : '') + first.explanation
          : tally(shown, isCut),
      ...(isCut ? ['The search stopped early: give more of id, sender and receiver.'] : []),
      ...(unasked.length > 0 ? [`No answer came from ${unasked.join(', ')}, where more may be known.`] : []),
    ];
    return { summary: summary.join(' '), complete: !isCut && unasked.length === 0, unasked, calls: shown };
  }

  /** A text that names no known device is taken for part of a name. */
  async #resolve(text: string | undefined): Promise<Named | undefined> {
    if (text === undefined) return undefined;
    const { directory, tuples } = this.#parts;
    const [pattern, [typed = '']] = [new NamePattern(text, false), text.split('/')];
    if (directory.find(typed) !== undefined || tuples.find(typed) !== undefined) return { pattern, device: typed };
    const meant = new Set<string>();
    await walk(this.#context.clock, directory.all(), ({ device }) => pattern.matches(device) && meant.add(device));
    await walk(this.#context.clock, tuples.all(), ({ name }) => pattern.matches(name) && meant.add(name));
    if (meant.size > 0) return { pattern, device: meant.size === 1 ? [...meant][0] : undefined };
    return { pattern: new NamePattern(text, true), device: isMailboxName(typed) ? typed : undefined };
  }

  #explainAbsence(from: Named | undefined, to: Named | undefined, isPartial: boolean): string {
    return [
      isPartial ? 'No such call has been found so far.' : 'No mediator holds such a call, or remembers one.',
      'That does not show that none ran.',
      from?.device === undefined
        ? "Give its sender's id to learn where else it may be."
        : this.#aboutSender(from.device),
      ...(to?.device === undefined ? [] : [this.#aboutReceiver(to.device, to.pattern.text.split('/')[1] ?? '')]),
    ].join(' ');
  }

  #aboutSender(sender: string): string {
    const location = this.#parts.directory.find(sender);
    if (location === undefined)
      return `${sender} is not known to have connected, so the call may still be in its own outbox.`;
    if (!location.online) return `${sender} is offline, so the call may still be in its own outbox.`;
    if (!this.#parts.devices.isOnline(location)) return `${sender} was last connected in ${location.host}.`;
    return `${sender} is connected in ${location.host}. The call may have ended without waiting, or not have left it.`;
  }

  #aboutReceiver(mailbox: string, lane: string): string {
    const { routes, links } = this.#parts;
    const [host, cause] = [routes.hostOf(mailbox), routes.causeOfWait(mailbox, lane)];
    if (cause === 'busy') return `${mailbox} is connected in ${host}.`;
    if (cause === 'forwarding') return `Calls for ${mailbox} go to ${host}.`;
    const { reason, advice } = explainWait({ mailbox, lane, host, cause }, [this.#context.domain, ...links.domains]);
    return cause === 'offline' ? reason : `${reason} ${advice}`;
  }
}

function parseId(text: string): IdPattern {
  const id = IdPattern.parse(text);
  if (id !== undefined) return id;
  throw invalid(`${quote(text)} is not a call id, which looks like k3Jx9_Qw.17. Without one, give sender or receiver.`);
}

/** One view of each call: those that are under way, and then the newest first. */
function join(findings: readonly Finding[]): CallView[] {
  const byCall = new Map<string, [Finding, ...Finding[]]>();
  for (const finding of findings) {
    const key = `${finding.id} ${finding.from} ${mailboxOf(finding)} ${finding.reply}`;
    byCall.set(key, [finding, ...(byCall.get(key) ?? [])]);
  }
  const calls = [...byCall.values()].map((words): CallView => {
    const [best, ...others] = words.sort((a, b) => rankOf(a) - rankOf(b) || Number(isAtHost(b)) - Number(isAtHost(a)));
    return {
      ...best,
      // Marks name neither the peer nor the method.
      to: words.find(({ to }) => to.includes('/'))?.to ?? best.to,
      operation: words.find(({ operation }) => operation !== '')?.operation ?? '',
      preview: words.find(({ preview }) => preview !== null)?.preview ?? null,
      trail: others
        .filter(({ state, at }) => state !== best.state || (at !== null && state !== 'done'))
        .map(({ mediator, state, at, explanation }) => ({ mediator, state, at, explanation })),
    };
  });
  return calls.sort((a, b) => Number(isUnderWay(b)) - Number(isUnderWay(a)) || compareText(b.at ?? '', a.at ?? ''));
}

/** Marks show a withdrawn call as consumed, too. Only a mediator that saw it end, and so knows when, can tell. */
function rankOf({ state, at }: Finding): number {
  // A handler that threw has finished with its call too, so its letter says more.
  return state === 'done' && at !== null ? 0.5 : PRECEDENCE.indexOf(state);
}

function mailboxOf({ to }: Finding): string | undefined {
  return to.split('/')[0];
}

function isAtHost({ mediator, domain }: Finding): boolean {
  return mediator === domain;
}

function isUnderWay({ state, tuple }: Finding): boolean {
  return state === 'waiting' || state === 'running' || tuple !== null;
}

function tally(calls: readonly CallView[], isCut: boolean): string {
  const states = PRECEDENCE.flatMap((state) => {
    const { length } = calls.filter((call) => call.state === state);
    return length === 0 ? [] : [`${length} ${state}`];
  });
  return `Found ${isCut ? 'at least ' : ''}${states.join(', ')}.`;
}

import { create } from '@bufbuild/protobuf';
import { durationOf, parseTime } from '../../../shared/base/duration.js';
import { invalid, quote } from '../../../shared/base/errors.js';
import { checkOptionNames } from '../../../shared/base/spelling.js';
import { type LetterFilter, LetterFilterSchema } from '../../../shared/protocol/gen/letters_pb.js';
import type { Route } from '../../../shared/protocol/tuple.js';
import { DEAD_CAUSES, DEAD_FILTERS, DEAD_STATES, type DeadFilter } from '../../api-views.js';
import type { Letter } from '../../queues/dead-letters.js';

const CALL_ID = /^[\w-]{1,32}\.\d{1,16}$/;
const LONGEST_TEXT = 800;
const MOST_IDS = 1_000;

/** Checks what an operator gave. `others` are the further options that the operation takes. */
export function readFilter(given: DeadFilter, wallMs: number, others: readonly string[]): LetterFilter {
  checkOptionNames(given, [...DEAD_FILTERS, ...others], 'A search for dead letters');
  const ids = [given.id ?? []].flat().flatMap((text) =>
    textOf(text, 'id')
      .split(/[\s,]+/)
      .filter(Boolean),
  );
  const strange = ids.find((id) => !CALL_ID.test(id));
  if (strange !== undefined) throw invalid(`${quote(strange)} is not a call id, which looks like k3Jx9_Qw.17.`);
  if (ids.length > MOST_IDS)
    throw invalid(`${ids.length} ids were given. Give ${MOST_IDS} at most, or another filter.`);
  const [sinceMs, untilMs] = [momentOf(given.since, 'since', wallMs), momentOf(given.until, 'until', wallMs)];
  if ((sinceMs ?? -Infinity) >= (untilMs ?? Infinity))
    throw invalid(`since is ${quote(given.since)} and until is ${quote(given.until)}. Give an earlier since.`);
  return create(LetterFilterSchema, {
    ids,
    sender: textOf(given.sender, 'sender'),
    address: textOf(given.address, 'address'),
    method: textOf(given.method, 'method'),
    search: textOf(given.search, 'search'),
    cause: oneOf(given.cause, 'cause', DEAD_CAUSES),
    // Whoever names a letter wants it whatever has become of it.
    state: oneOf(given.state, 'state', [...DEAD_STATES, 'all']) || (ids.length > 0 ? 'all' : 'dead'),
    sinceMs,
    untilMs,
  });
}

/** Whether it leaves any letter out, other than by its state. */
export function isNarrowed({ ids, sender, address, method, search, cause, sinceMs, untilMs }: LetterFilter): boolean {
  return ids.length > 0 || sender + address + method + search + cause !== '' || (sinceMs ?? untilMs) !== undefined;
}

/** Names match whole, in any letter case, so that a purge for van-1 spares van-10. Only `search` takes a part of one. */
export function matcherOf(filter: LetterFilter): (letter: Letter) => boolean {
  const { sender, address, method, cause, search, state, sinceMs = -Infinity, untilMs = Infinity } = filter;
  const ids = new Set(filter.ids);
  const verdicts = new Map<Route, { readonly fits: boolean; readonly isSearched: boolean }>();
  const judge = (route: Route): { fits: boolean; isSearched: boolean } => {
    const operation = operationOf(route).toLowerCase();
    const [from, to] = [route.from.toLowerCase(), route.to.toLowerCase()];
    const fitsMethod = method === '' || `.${operation}.`.includes(`.${method}.`);
    const verdict = {
      fits: names(sender, from) && names(address, to) && fitsMethod,
      isSearched: [from, to, operation].some((text) => text.includes(search)),
    };
    verdicts.set(route, verdict);
    return verdict;
  };
  return ({ route, seq, record }) => {
    if (record.diedMs < sinceMs || record.diedMs >= untilMs) return false;
    if (state !== 'all' && (state === 'retried') !== (record.retry !== undefined)) return false;
    // "expired" stands for all its kinds.
    if (cause !== '' && record.cause !== cause && !record.cause.startsWith(`${cause}_`)) return false;
    const { fits, isSearched } = verdicts.get(route) ?? judge(route);
    if (!fits || (ids.size === 0 && isSearched)) return fits;
    const id = `${route.stream}.${seq}`.toLowerCase();
    return (ids.size === 0 || ids.has(id)) && (isSearched || id.includes(search) || record.cause.includes(search));
  };
}

export function operationOf({ interface: name, method }: Route): string {
  return method === '' ? '' : `${name}.${method}`;
}

/** `hub@north/log` is named by itself, by `hub@north`, by `hub` and by `@north`. */
function names(wanted: string, address: string): boolean {
  const [mailbox = ''] = address.split('/');
  if (wanted === '' || wanted === address || wanted === mailbox) return true;
  return wanted.startsWith('@') ? mailbox.endsWith(wanted) : mailbox.startsWith(`${wanted}@`);
}

function textOf(text: unknown, what: string): string {
  if (text === undefined) return '';
  if (typeof text !== 'string') throw invalid(`${what} is ${quote(text)}. Give a text.`);
  if (what !== 'id' && text.length > LONGEST_TEXT) throw invalid(`${what} is longer than any name. Give only that.`);
  return text.trim().toLowerCase();
}

function oneOf(given: unknown, what: string, choices: readonly string[]): string {
  const text = textOf(given, what).replace(/[ -]/g, '_');
  if (text === '' || choices.includes(text)) return text;
  throw invalid(`${what} is ${quote(given)}. Give one of ${choices.join(', ')}.`);
}

function momentOf(given: unknown, what: string, wallMs: number): number | undefined {
  const text = textOf(given, what);
  if (text === '') return undefined;
  const agoMs = durationOf(text);
  const ms = agoMs === undefined ? parseTime(text) : wallMs - agoMs;
  if (ms !== undefined) return ms;
  throw invalid(`${what} is ${quote(given)}. Give how long ago, like 12h, or a time in UTC, like 2030-01-31T09:00.`);
}

import { invalid, quote } from '../../../../shared/base/errors.js';
import {
  type CallQuery,
  DEAD_FILTERS,
  type DeadFilter,
  type DeadOrder,
  DEVICE_STATES,
  type Inspection,
  type PageQuery,
} from '../../../api-views.js';
import type { AdminSubject, Answer, Route, RouteTable } from '../route.js';

const USUAL_PAGE = 100;
const LARGEST_PAGE = 1_000;
/** Each lane of each mailbox costs a read of the store. */
const LARGEST_PAGE_OF_MAILBOXES = 100;
const PAGING = ['search', 'offset', 'limit'];
const LONGEST_ADDRESS = 800;

/** Without those that are empty. */
type Parameters = ReadonlyMap<string, string>;

export const API_ROUTES: RouteTable = Object.fromEntries([
  route('status', [], async (inspector, _given, subject) => ({
    ...(await inspector.status()),
    readiness: subject.readiness,
  })),
  route('devices', [...PAGING, 'domain', 'state', 'label', 'outdated', 'sort'], (inspector, given) =>
    inspector.devices({
      ...pageQuery(given),
      domain: given.get('domain'),
      state: oneOf(given, 'state', DEVICE_STATES),
      labels: given.get('label')?.split('\n'),
      outdated: given.get('outdated'),
      sort: oneOf(given, 'sort', ['name', 'backlog']) ?? 'name',
    }),
  ),
  route('mailboxes', PAGING, (inspector, given) => inspector.mailboxes(pageQuery(given, LARGEST_PAGE_OF_MAILBOXES))),
  route('subscriptions', PAGING, (inspector, given) => inspector.subscriptions(pageQuery(given))),
  route('services', PAGING, (inspector, given) => inspector.services(pageQuery(given))),
  route('handovers', PAGING, (inspector, given) => inspector.handovers(pageQuery(given))),
  route('losses', PAGING, (inspector, given) => inspector.losses(pageQuery(given))),
  route('lost-events', PAGING, (inspector, given) => inspector.lostEvents(pageQuery(given))),
  route('calls', ['id', 'from', 'to'], (inspector, given) => inspector.calls(callQuery(given))),
  route('dead-letters', [...DEAD_FILTERS, 'after', 'limit', 'values'], (_inspector, given, subject) =>
    subject.mediator().deadLetters.list({
      ...deadFilter(given),
      after: given.get('after'),
      limit: wholeNumber(given, 'limit', LARGEST_PAGE),
      values: oneOf(given, 'values', ['none', 'start', 'all']),
    }),
  ),
  order('dead-letters/retry', [...DEAD_FILTERS, 'all', 'to'], (given, subject) =>
    subject.mediator().deadLetters.retry({ ...deadOrder(given), to: given.get('to') }),
  ),
  order('dead-letters/purge', [...DEAD_FILTERS, 'all'], (given, subject) =>
    subject.mediator().deadLetters.purge(deadOrder(given)),
  ),
  order('purge', ['address'], (given, subject) =>
    subject.mediator().deadLetters.purgeAddress(given.get('address') ?? ''),
  ),
]);

function route(
  name: string,
  known: readonly string[],
  read: (inspector: Inspection, given: Parameters, subject: AdminSubject) => object | Promise<object>,
): [string, Route] {
  const answer: Answer = async (subject, _request, query) => {
    const given = [...query];
    const [unknown] = given.find(([key]) => !known.includes(key)) ?? [];
    if (unknown !== undefined)
      throw invalid(`/api/${name} has no parameter ${quote(unknown)}. It takes ${known.join(', ') || 'none'}.`);
    const filled = given.flatMap(([key, value]) => (value.trim() === '' ? [] : [[key, value.trim()] as const]));
    const parameters = new Map(filled);
    // Only ids and labels may be given several times.
    if (parameters.has('label')) parameters.set('label', query.getAll('label').filter(Boolean).join('\n'));
    if (query.getAll('id').length > 1 && name.startsWith('dead')) parameters.set('id', query.getAll('id').join());
    return { status: 200, body: await read(subject.mediator().inspector, parameters, subject) };
  };
  return [`GET /api/${name}`, { answer }];
}

/** An empty filter is refused here, since without it the order would take more than was meant. */
function order(
  name: string,
  known: readonly string[],
  act: (given: Parameters, subject: AdminSubject) => Promise<object>,
): [string, Route] {
  const [, reading] = route(name, known, (_inspector, given, subject) => act(given, subject));
  const answer: Answer = (subject, request, query) => {
    const [empty] = [...query].find(([, value]) => value.trim() === '') ?? [];
    if (empty !== undefined) throw invalid(`${quote(empty)} is empty. Give it a value, or leave it out.`);
    return reading.answer(subject, request, query);
  };
  return [`POST /api/${name}`, { answer }];
}

function deadFilter(given: Parameters): DeadFilter {
  return Object.fromEntries(DEAD_FILTERS.map((name) => [name, given.get(name)]));
}

function deadOrder(given: Parameters): DeadOrder {
  return { ...deadFilter(given), all: oneOf(given, 'all', ['true', 'false']) === 'true' };
}

function pageQuery(given: Parameters, largestPage = LARGEST_PAGE): PageQuery {
  return {
    search: given.get('search') ?? '',
    offset: wholeNumber(given, 'offset', Number.MAX_SAFE_INTEGER) ?? 0,
    limit: wholeNumber(given, 'limit', largestPage) ?? USUAL_PAGE,
  };
}

function wholeNumber(given: Parameters, name: string, most: number): number | undefined {
  const text = given.get(name);
  if (text === undefined) return undefined;
  if (/^\d+$/.test(text) && Number(text) <= most) return Number(text);
  throw invalid(`${name} is ${quote(text)}. Give a whole number from 0 to ${most}.`);
}

function oneOf<const Choice>(given: Parameters, name: string, choices: readonly Choice[]): Choice | undefined {
  const text = given.get(name);
  const choice = choices.find((candidate) => candidate === text);
  if (choice === text) return choice;
  throw invalid(`${name} is ${quote(text)}. Give one of ${choices.join(', ')}.`);
}

function callQuery(given: Parameters): CallQuery {
  const [id, from, to] = [given.get('id'), given.get('from'), given.get('to')];
  if (given.size === 0) throw invalid("Give the call's id, its sender (from) or its receiver (to).");
  if (to?.startsWith('group:') === true)
    throw invalid(
      `Each member of ${quote(to)} gets a copy of its own. Give a member as the receiver, or only the sender.`,
    );
  const [tooLong] = [...given].find(([, text]) => text.length > LONGEST_ADDRESS) ?? [];
  if (tooLong !== undefined)
    throw invalid(`${tooLong} is longer than any address or id. Give only that, or part of it.`);
  return { id, from, to };
}

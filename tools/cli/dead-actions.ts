import { z } from 'zod';
import { DEAD_FILTERS } from '../../mediator/api-views.js';
import { EsperantoError, invalid } from '../../shared/base/errors.js';
import { AdminClient, type AdminFlags } from './admin-client.js';
import { counted, printResult, printable, table } from './terminal.js';

export type DeadFlags = AdminFlags &
  Partial<Record<Exclude<(typeof DEAD_FILTERS)[number], 'id'> | 'to' | 'limit', string>> & {
    id?: string[];
    all?: boolean;
  };

const PAGE = 1_000;
/** A mediator retries some thousands a second, and may have a hundred thousand. */
const RETRY_TIMEOUT_MS = 30 * 60_000;
const MOST_LINES = 20;

// Loose, so that `--json` passes on whatever a newer mediator adds.
const letterShape = z.looseObject({
  id: z.string(),
  kind: z.string(),
  from: z.string(),
  to: z.string(),
  method: z.string(),
  cause: z.string(),
  reason: z.string(),
  mayHaveRun: z.boolean(),
  doubt: z.string().nullable(),
  attempts: z.number(),
  sentAt: z.string().nullable(),
  diedAt: z.string(),
  state: z.string(),
  retry: z.object({ id: z.string(), to: z.string(), at: z.string() }).nullable(),
  retryOf: z.string().nullable(),
  bytes: z.number(),
  mediator: z.string(),
  consoleUrl: z.string().nullable(),
  preview: z.string().nullable(),
  values: z.unknown(),
});
type Letter = z.infer<typeof letterShape>;
const unasked = z.array(z.string());
const pageShape = z.object({
  domain: z.string(),
  total: z.number(),
  causes: z.record(z.string(), z.number()),
  items: z.array(letterShape),
  next: z.string().nullable(),
  unasked,
});
type Listing = Omit<z.infer<typeof pageShape>, 'next'>;
const retryShape = z.looseObject({
  id: z.string(),
  from: z.string(),
  to: z.string(),
  mayHaveRun: z.boolean(),
  outcome: z.string(),
  retryId: z.string().nullable(),
  reason: z.string().nullable(),
  waiting: z.string().nullable(),
});
const retriesShape = z.object({
  sent: z.number(),
  alreadySent: z.number(),
  failed: z.number(),
  items: z.array(retryShape),
  unasked,
});
const purgeShape = z.object({ purged: z.number(), retriedLeft: z.number(), unasked });
const addressPurgeShape = z.object({
  address: z.string(),
  calls: z.number(),
  events: z.number(),
  left: z.number(),
  unasked,
});

export async function list(ids: string[], flags: DeadFlags): Promise<void> {
  const query = queryOf(ids, flags);
  const listing = await fetchAll(flags, query, flags.json ? 'start' : 'none');
  const { items, total, causes } = listing;
  const rows = items.map(({ id, diedAt, cause, from, to, method, mayHaveRun, retry, mediator }) => {
    const note = retry === null ? (mayHaveRun ? 'may have run' : '') : `retried as ${retry.id}`;
    return [id, toSeconds(diedAt), cause, from, to, method || '-', mediator, note];
  });
  const header = ['ID', 'DIED (UTC)', 'CAUSE', 'SENDER', 'ADDRESS', 'METHOD', 'HELD BY', 'NOTE'];
  printResult(flags, listing, rows.length === 0 ? [] : table([header, ...rows]));
  const byCause = Object.entries(causes).map(([cause, count]) => `${count.toLocaleString('en')} ${cause}`);
  const shown = flags.limit !== undefined && total > items.length ? `The newest ${items.length} of ` : '';
  const none = query.size > 0 ? 'No dead letter matches.' : 'There are no dead letters.';
  if (!flags.json) tell(total === 0 ? none : `${shown}${counted(total, 'dead letter')}: ${byCause.join(', ')}.`);
  if (listing.unasked.length > 0) tell(describeUnasked(listing.unasked, 'are not listed'));
}

export async function show(ids: string[], flags: DeadFlags): Promise<void> {
  const query = queryOf(ids, flags);
  if (query.size === 0)
    throw invalid('Say which dead letters to show: give an id from "esperanto dead list", or a filter.');
  const listing = await fetchAll(flags, query, 'all');
  const blocks = listing.items.map((letter) => describe(letter, listing.domain));
  printResult(
    flags,
    listing,
    blocks.flatMap((lines, index) => (index === 0 ? lines : ['', ...lines])),
  );
  checkFound(query, listing);
  if (listing.items.length === 0 && !flags.json) tell('No dead letter matches.');
  if (listing.unasked.length > 0) tell(describeUnasked(listing.unasked, 'are not shown'));
}

export async function retry(ids: string[], flags: DeadFlags): Promise<void> {
  const query = queryOf(ids, flags);
  const path = `/api/dead-letters/retry?${query.toString()}`;
  const result = await AdminClient.for(flags).json(path, retriesShape, '', RETRY_TIMEOUT_MS);
  const { sent, alreadySent, failed, items } = result;
  const notable = items.filter(({ outcome }) => query.has('id') || outcome !== 'already_sent');
  const lines = notable.toSorted((a, b) => Number(a.reason === null) - Number(b.reason === null)).map(describeRetry);
  const totals = [
    items.length === 0 ? 'No dead letter matches, so nothing was sent.' : `Sent ${counted(sent, 'call')} again.`,
    ...(alreadySent > 0 ? [`${alreadySent.toLocaleString('en')} had been retried before.`] : []),
  ];
  printResult(flags, result, [
    ...lines.slice(0, MOST_LINES),
    ...(lines.length > MOST_LINES ? [`And ${lines.length - MOST_LINES} more, which --json lists.`] : []),
    totals.join(' '),
  ]);
  checkFound(query, result);
  if (failed > 0)
    throw new EsperantoError('failed_precondition', `${counted(failed, 'dead letter')} could not be retried.`);
  if (!query.has('id')) checkAllAsked(result.unasked, 'were not retried');
}

export async function purge(ids: string[], flags: DeadFlags): Promise<void> {
  const path = `/api/dead-letters/purge?${queryOf(ids, flags).toString()}`;
  const result = await AdminClient.for(flags).json(path, purgeShape, '');
  const hint = `That leaves ${counted(result.retriedLeft, 'retried letter')}, which --state all takes too.`;
  printResult(flags, result, [
    `Purged ${counted(result.purged, 'dead letter')}.`,
    ...(result.retriedLeft > 0 ? [hint] : []),
  ]);
  checkAllAsked(result.unasked, 'may still be there');
}

export async function purgeAddress(given: string, flags: AdminFlags): Promise<void> {
  const path = `/api/purge?${new URLSearchParams({ address: given }).toString()}`;
  const result = await AdminClient.for(flags).json(path, addressPurgeShape, '', RETRY_TIMEOUT_MS);
  const { address, calls, events, left } = result;
  printResult(flags, result, [
    calls > 0
      ? `Purged ${counted(calls, 'call')} for ${address}. To see them: esperanto dead list --cause purged --address ${address}`
      : `No call was waiting for ${address} at a mediator. Check the address if you expected some.`,
    ...(events > 0 ? [`Group calls and notifications discarded: ${events.toLocaleString('en')}.`] : []),
    ...(left > 0
      ? [`Its receiver is connected and has ${counted(left, 'call')} in hand, which it may still run.`]
      : []),
    'Calls from before now that a sender still holds become dead letters as they arrive.',
  ]);
  if (result.unasked.length === 0) return;
  const message = `Could not ask ${result.unasked.join(', ')}. The purge takes effect there once the link is back. Until then, a device that connects there may get the old calls.`;
  throw new EsperantoError('unavailable', message);
}

/** An empty flag is mostly an unset variable, and without that filter a purge would take far more than was meant. */
function queryOf(ids: readonly string[], flags: DeadFlags): URLSearchParams {
  const query = new URLSearchParams();
  for (const name of [...DEAD_FILTERS, 'to'] as const) {
    for (const value of name === 'id' ? [...ids, ...(flags.id ?? [])] : [flags[name] ?? []].flat()) {
      if (value.trim() === '') throw invalid(`--${name} is empty. Give it a value, or leave it out.`);
      query.append(name, value.trim());
    }
  }
  if (flags.all === true) query.set('all', 'true');
  return query;
}

async function fetchAll(flags: DeadFlags, filters: URLSearchParams, values: string): Promise<Listing> {
  const most = flags.limit === undefined ? Infinity : Number(flags.limit);
  if (flags.limit !== undefined && !/^\d+$/.test(flags.limit)) throw invalid('--limit takes a whole number.');
  const client = AdminClient.for(flags);
  // By call, because a letter can move to another mediator between two requests.
  const [found, silent] = [new Map<string, Letter>(), new Set<string>()];
  for (let after = '', first; ;) {
    const query = new URLSearchParams([...filters, ['values', values], ['after', after]]);
    query.set('limit', `${Math.min(PAGE, most - found.size)}`);
    const { next, ...page } = await client.json(`/api/dead-letters?${query.toString()}`, pageShape);
    first ??= page;
    for (const letter of page.items) found.set(`${letter.from} ${letter.id}`, letter);
    for (const domain of page.unasked) silent.add(domain);
    if (next === null || found.size >= most) return { ...first, items: [...found.values()], unasked: [...silent] };
    after = next;
  }
}

function describe(letter: Letter, here: string): string[] {
  const { id, kind, from, to, method, cause, reason, doubt, attempts, sentAt, diedAt, retry: sent, retryOf } = letter;
  const facts = {
    Id: id,
    Sender: from,
    Address: to,
    Method: method === '' ? 'none: a plain tuple' : `${method}${kind === 'request' ? ', a request' : ''}`,
    Sent: sentAt,
    Died: diedAt,
    Cause: cause,
    Reason: reason,
    Attempts: attempts > 0 ? `${attempts}` : null,
    'May have run': doubt ?? 'Nothing on record says so.',
    'Retry of': retryOf,
    Retried: sent && `${sent.at}, as ${sent.id} to ${sent.to}`,
    'Held by': letter.mediator,
    Values: describeValues(letter, here),
  };
  return table(Object.entries(facts).flatMap(([name, text]) => (text === null ? [] : [[`${name}:`, text]])));
}

function describeValues({ values, bytes, retry: sent, mediator, consoleUrl }: Letter, here: string): string {
  if (values !== null) return JSON.stringify(values);
  if (bytes === 0) return sent === null ? 'They were not kept.' : 'They have gone with the retry.';
  if (mediator === here) return `They cannot be read. The tuple has ${counted(bytes, 'byte')}.`;
  return `Only the mediator of ${mediator} shows them. Give its address to --admin${consoleUrl ? `: ${consoleUrl}` : '.'}`;
}

function describeRetry({ id, to, outcome, retryId, reason, waiting, mayHaveRun }: z.infer<typeof retryShape>): string {
  const notes = `${mayHaveRun ? ' The first may have run.' : ''}${waiting === null ? '' : ` It waits: ${waiting}.`}`;
  if (outcome === 'sent') return `${id}: sent to ${to} as ${retryId}.${notes}`;
  return outcome === 'already_sent' ? `${id}: already sent to ${to} as ${retryId}.` : `${id}: ${reason}`;
}

function checkFound(query: URLSearchParams, found: { items: readonly { id: string }[]; unasked: string[] }): void {
  const ids = new Set(found.items.map(({ id }) => id.toLowerCase()));
  const wanted = query.getAll('id').flatMap((text) => text.split(/[\s,]+/).filter(Boolean));
  const missing = wanted.filter((id) => !ids.has(id.toLowerCase()));
  if (missing.length === 0) return;
  const none = `No dead letter ${missing.join(', ')} was found.`;
  if (found.unasked.length > 0)
    throw new EsperantoError('unavailable', `${none} ${describeUnasked(found.unasked, 'are not known')}`);
  throw new EsperantoError('not_found', `${none} "esperanto dead list" shows those that are kept.`);
}

function checkAllAsked(domains: readonly string[], consequence: string): void {
  if (domains.length > 0)
    throw new EsperantoError('unavailable', `${describeUnasked(domains, consequence)} It is safe to repeat this.`);
}

function describeUnasked(domains: readonly string[], consequence: string): string {
  return `Could not ask ${domains.join(', ')}: the dead letters there ${consequence}.`;
}

function toSeconds(time: string): string {
  return time.slice(0, 19).replace('T', ' ');
}

function tell(line: string): void {
  process.stderr.write(`${printable(line)}\n`);
}

// What publish, write and import share: sending many tuples in order, a window at a time.
import type { WriteOptions } from '../../../device/api/call-options.js';
import type { Device } from '../../../device/api/device.js';
import { DEFAULT_LIMITS } from '../../../device/core/context.js';
import { encodeBody } from '../../../shared/protocol/values/codec.js';
import { EsperantoError, invalid } from '../../../shared/base/errors.js';
import { encodeMetadata, type Metadata } from '../../../shared/protocol/metadata.js';
import { type Params, writeParams } from '../../../shared/protocol/values/params.js';
import { paramsFromJson } from '../../../shared/protocol/json/json-form.js';
import { type Json, JsonNumber } from '../../../shared/protocol/json/json-text.js';
import { exportedLeaseOf, PATIENCE_MS, writeOptions } from './flags.js';
import { readJson, readJsonLines } from './input.js';
import type { Run } from './run.js';

const WINDOW = { tuples: 512, bytes: 16 * 1024 * 1024 };
/** Where the --json output of space, subscribe and call has its values. */
const VALUE_KEYS = ['params', 'attributes', 'value'];

export interface Checked {
  readonly params: Params;
  readonly bytes: number;
  readonly metadata: Metadata;
  /** The lease that it brings along from a file. */
  readonly leaseMs: number | undefined;
}

export interface Outcome {
  readonly count: number;
  /** Those whose own lease was so nearly over that it ended on the way. */
  readonly expired: number;
}

type Send<Item> = (device: Device, item: Item, options: WriteOptions) => Promise<void>;

/** Refuses now whatever the device would refuse later. */
export function checked(params: Params, metadata: Metadata = {}, leaseMs?: number): Checked {
  encodeMetadata(metadata);
  const bytes = encodeBody((writer) => writeParams(writer, params)).length;
  if (bytes <= DEFAULT_LIMITS.tupleBytes) return { params, bytes, metadata, leaseMs };
  throw invalid(`The tuple has ${bytes} bytes, but may have at most ${DEFAULT_LIMITS.tupleBytes}. Split it.`);
}

/** Starts the message of whatever `read` refuses with the place in the input. */
export function at<Result>(where: () => string, read: () => Result): Result {
  try {
    return read();
  } catch (thrown) {
    throw thrown instanceof EsperantoError ? new EsperantoError(thrown.code, `${where()}: ${thrown.message}`) : thrown;
  }
}

/** Stops at the first failure, and says how far it had got. The lease and metadata of `options` outrank an item's. */
export async function sendAll<Item extends Checked>(
  run: Run,
  items: Iterable<Item> | AsyncIterable<Item>,
  options: WriteOptions,
  send: Send<Item>,
  total?: number,
): Promise<Outcome> {
  const failures: unknown[] = [];
  const window: { settled: Promise<void>; bytes: number }[] = [];
  let [sent, expired, bytes] = [0, 0, 0];
  const tally = (): string => `Sent ${sent.toLocaleString('en')}${total ? ` of ${total.toLocaleString('en')}` : ''}`;
  const succeeded = (): void => {
    sent++;
    if (total !== undefined) run.progress(`${tally()}…`);
  };
  const failed = (thrown: unknown, { leaseMs = Infinity }: Item): void => {
    const isOverdue = thrown instanceof EsperantoError && thrown.code === 'deadline_exceeded';
    if (isOverdue && options.lease === undefined && leaseMs < (options.timeout ?? PATIENCE_MS)) return void expired++;
    failures.push(thrown);
    run.stopInput();
  };
  try {
    for await (const item of items) {
      const { device } = await run.connect();
      if (failures.length > 0) break;
      run.hasActed = true;
      const own = { lease: options.lease ?? item.leaseMs, metadata: { ...item.metadata, ...options.metadata } };
      const settled = send(device, item, { ...options, ...own }).then(succeeded, (thrown) => failed(thrown, item));
      window.push({ settled, bytes: item.bytes });
      bytes += item.bytes;
      while (window.length >= WINDOW.tuples || bytes > WINDOW.bytes) {
        const oldest = window.shift();
        await oldest?.settled;
        bytes -= oldest?.bytes ?? bytes;
      }
    }
  } catch (thrown) {
    failures.push(thrown);
  }
  for (const { settled } of window) await settled;
  if (failures.length === 0) return { count: sent, expired };
  if (sent > 0) run.note(`${tally()} before stopping.`);
  throw failures[0];
}

/** Sends the values that an argument gives: one set, or with --records one for each line. */
export async function sendInput(run: Run, input: string, send: Send<Checked>): Promise<void> {
  const options = writeOptions(run);
  const items = run.flags.records ? recordsOf(run, input) : [checked(paramsFromJson(await readJson(run, input)))];
  const { count, expired } = await sendAll(run, items, options, send);
  if (expired > 0) run.note(`Sent ${count}. The leases of ${expired} more ended on the way.`);
  await run.print({ ok: true, count, expired: expired || undefined });
}

async function* recordsOf(run: Run, input: string): AsyncGenerator<Checked> {
  for await (const { json, where } of readJsonLines(run, input)) {
    // The last line of a roll call.
    if (json instanceof Map && json.has('summary')) continue;
    yield at(
      () => where,
      () => checkedRecord(json),
    );
  }
}

function checkedRecord(record: Json): Checked {
  const part = (key: string): Json | undefined => (record instanceof Map ? (record.get(key) ?? undefined) : undefined);
  const values = VALUE_KEYS.map(part).find(Boolean);
  if (values instanceof Map)
    return checked(paramsFromJson(values), metadataIn(part('metadata')), leaseIn(part('lease')));
  throw invalid(`With --records each line needs an object under one of ${VALUE_KEYS.join(', ')}, as --json prints it.`);
}

function metadataIn(json: Json = new Map()): Metadata {
  const refusal = (): Error => invalid('"metadata" must be an object of strings, like {"tenant": "acme"}.');
  if (!(json instanceof Map)) throw refusal();
  const entries = Array.from(json, ([key, text]): [string, string] => {
    if (typeof text !== 'string') throw refusal();
    return [key, text];
  });
  return Object.fromEntries(entries);
}

function leaseIn(json: Json = ''): number | undefined {
  const text = json instanceof JsonNumber ? String(Number(json.text)) : json;
  if (typeof text === 'string') return exportedLeaseOf(text, '"lease"');
  throw invalid('"lease" must be milliseconds, or a time like "5m".');
}

// What publish, write and import share: sending many tuples in order, a window at a time.
import { encodeBody } from '../../device/delivery/delivery-layer.js';
import type { Device } from '../../device/device.js';
import { DEFAULT_LIMITS } from '../../device/limits.js';
import { EsperantoError, invalid } from '../../platform/errors.js';
import { type Params, writeParams } from '../../tuple/values/params.js';
import { paramsFromJson } from '../../tuple/json/json-form.js';
import type { Json } from '../../tuple/json/json-text.js';
import { readJson, readJsonLines } from './input.js';
import type { Run } from './run.js';

const WINDOW = { tuples: 512, bytes: 16 * 1024 * 1024 };
/** Where the --json output of space, subscribe and call has its values. */
const VALUE_KEYS = ['params', 'attributes', 'value'];

export interface Checked {
  readonly params: Params;
  readonly bytes: number;
}

/** Refuses now whatever the device would refuse later. */
export function checked(params: Params): Checked {
  const bytes = encodeBody((writer) => writeParams(writer, params)).length;
  if (bytes <= DEFAULT_LIMITS.tupleBytes) return { params, bytes };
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

/** Stops at the first failure, and says how far it had got. Resolves to the number sent. */
export async function sendAll<Item extends Checked>(
  run: Run,
  items: Iterable<Item> | AsyncIterable<Item>,
  send: (device: Device, item: Item) => Promise<void>,
  total?: number,
): Promise<number> {
  const failures: unknown[] = [];
  const window: { settled: Promise<void>; bytes: number }[] = [];
  let [sent, bytes] = [0, 0];
  const tally = (): string => `Sent ${sent.toLocaleString('en')}${total ? ` of ${total.toLocaleString('en')}` : ''}`;
  const succeeded = (): void => {
    sent++;
    if (total !== undefined) run.progress(`${tally()}…`);
  };
  const failed = (thrown: unknown): void => {
    failures.push(thrown);
    run.stopInput();
  };
  try {
    for await (const item of items) {
      const { device } = await run.connect();
      if (failures.length > 0) break;
      run.hasActed = true;
      window.push({ settled: send(device, item).then(succeeded, failed), bytes: item.bytes });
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
  if (failures.length === 0) return sent;
  if (sent > 0) run.note(`${tally()} before stopping.`);
  throw failures[0];
}

/** Sends the values that an argument gives: one set, or with --records one for each line. */
export async function sendInput(
  run: Run,
  input: string,
  send: (device: Device, item: Checked) => Promise<void>,
): Promise<void> {
  const items = run.flags.records ? recordsOf(run, input) : [checked(paramsFromJson(await readJson(run, input)))];
  await run.print({ ok: true, count: await sendAll(run, items, send) });
}

async function* recordsOf(run: Run, input: string): AsyncGenerator<Checked> {
  for await (const { json, where } of readJsonLines(run, input)) {
    // The last line of a roll call.
    if (json instanceof Map && json.has('summary')) continue;
    yield at(
      () => where,
      () => checked(paramsFromJson(valuesIn(json))),
    );
  }
}

function valuesIn(record: Json): Json {
  const values = VALUE_KEYS.map((key) => (record instanceof Map ? record.get(key) : undefined)).find(Boolean);
  if (values instanceof Map) return values;
  throw invalid(`With --records each line needs an object under one of ${VALUE_KEYS.join(', ')}, as --json prints it.`);
}

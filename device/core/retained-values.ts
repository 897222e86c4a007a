import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { type HadRecord, HadRecordSchema } from '../../shared/protocol/gen/records_pb.js';
import { shorten } from '../../shared/protocol/templates/candidate.js';
import { isNamed, retentionScopeOf } from '../../shared/protocol/topics.js';
import { publicId, type Tuple, WRITER_LENGTH } from '../../shared/protocol/tuple.js';
import type { StateFile } from './state-file.js';

/** Past this many, a subscription forgets which retain keys it has had, and may get a value that is stale. */
const REMEMBERED_KEYS = 100_000;

/** A retained value comes by a path of its own. This keeps it from repeating, or undoing, one that came live. */
export class RetainedValues {
  readonly #state: StateFile | undefined;
  readonly #bySubscription = new Map<string, Map<string, HadRecord>>();

  constructor(state: StateFile | undefined) {
    this.#state = state;
    for (const { key, value } of state?.load('retained') ?? [])
      this.#hadBy(key.slice(0, key.indexOf(' '))).set(key, fromBinary(HadRecordSchema, value));
  }

  /** Asked as the handler is about to start, since priorities can change the order until then. */
  isNews(subscription: string, tuple: Tuple): boolean {
    const { route, seq, stamp, event } = tuple;
    const scope = retentionScopeOf(route);
    const key = `${subscription} ${shorten(JSON.stringify([scope, event.retain]))}`;
    const had = this.#hadBy(subscription);
    const known = had.get(key);
    const fields = { id: publicId(tuple), carrier: `${route.stream}.${seq}`, stamp, version: event.retainedVersion };
    const value = create(HadRecordSchema, fields);
    if (known !== undefined && isStale(value, known, scope !== '')) return false;
    if (had.size >= REMEMBERED_KEYS) this.forget(subscription);
    this.#hadBy(subscription).set(key, value);
    if (scope !== '' && isNamed(subscription))
      this.#state?.journal.record('retained', key, () => toBinary(HadRecordSchema, value));
    return true;
  }

  forget(subscription: string): void {
    if (isNamed(subscription))
      for (const key of this.#hadBy(subscription).keys()) this.#state?.journal.record('retained', key, () => undefined);
    this.#bySubscription.delete(subscription);
  }

  #hadBy(subscription: string): Map<string, HadRecord> {
    const had = this.#bySubscription.get(subscription) ?? new Map<string, HadRecord>();
    this.#bySubscription.set(subscription, had);
    return had;
  }
}

function isStale(value: HadRecord, known: HadRecord, isCall: boolean): boolean {
  // The very same tuple comes again only if its handler did not finish.
  if (value.id === known.id) return value.carrier !== known.carrier;
  const isOneWriter = value.id.startsWith(known.id.slice(0, WRITER_LENGTH));
  if (!isOneWriter && value.version > 0 && known.version > 0)
    return value.version === known.version ? value.id < known.id : value.version < known.version;
  // A subscriber is owed every published event that comes live, unless a retained one has gone ahead of it.
  const mayGo = value.id !== value.carrier || (isOneWriter && (isCall || known.id !== known.carrier));
  return mayGo && value.stamp <= known.stamp;
}

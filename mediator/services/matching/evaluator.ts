// The matching that is too costly for a mediator's own thread, as jobs that need nothing but their arguments.
import { MalformedError } from '../../../shared/base/bytes.js';
import { BoundedMap } from '../../../shared/base/collections.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import { MIB } from '../../../shared/base/limits.js';
import { type Filter, footprintOf, parseWithThreshold } from '../../../shared/match/language/filter.js';
import { type Parameters, readParameters } from '../../../shared/protocol/templates/candidate.js';
import { decodePattern, type Pattern } from '../../../shared/protocol/templates/template.js';
import { NO_BYTES } from '../../../shared/protocol/tuple.js';
import { type Params, readTypedParams } from '../../../shared/protocol/values/params.js';

/** How long one piece of matching may hold a mediator's own thread, by estimate. */
export const SLICE_NS = 2_000_000;

export type Job =
  /** The filters are written with their thresholds. */
  | { readonly kind: 'event'; readonly bytes: Uint8Array; readonly filters: readonly string[] }
  | { readonly kind: 'tuple' | 'template'; readonly bytes: Uint8Array };

/** It has the field for its kind of job, or else says why the bytes do not parse. */
export interface Finding {
  readonly degrees?: readonly number[];
  readonly parameters?: Parameters;
  readonly pattern?: Pattern;
  readonly flaw?: string;
}

export interface Evaluator {
  readonly sliceNs: number;
  /** Never rejects. Once it is closed, it never resolves either. */
  run(job: Job): Promise<Finding>;
  close(): Promise<void> | void;
}

const parsed = new BoundedMap<Filter>(64 * MIB);

export function perform(job: Job): Finding {
  if (job.kind === 'event') {
    const attributes = attributesIn(job.bytes);
    return { degrees: job.filters.map((written) => parseOnce(written).degreeOf(attributes)) };
  }
  try {
    if (job.kind === 'tuple') return { parameters: readParameters(job.bytes) };
    return { pattern: { ...decodePattern(job.bytes), actuals: NO_BYTES } };
  } catch (error) {
    if (error instanceof MalformedError) return { flaw: error.message };
    throw error;
  }
}

/** A body that does not parse has no attributes. */
export function attributesIn(body: Uint8Array): Params {
  return unlessRefused(() => readTypedParams(body)) ?? {};
}

export function unlessRefused<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch (error) {
    if (error instanceof EsperantoError || error instanceof MalformedError) return undefined;
    throw error;
  }
}

function parseOnce(written: string): Filter {
  const known = parsed.get(written);
  if (known !== undefined) return known;
  const filter = parseWithThreshold(written);
  parsed.set(written, filter, footprintOf(filter));
  return filter;
}

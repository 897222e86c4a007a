import { EsperantoError, invalid, quote } from '../../../shared/base/errors.js';
import { checkOptionNames } from '../../../shared/base/spelling.js';
import { parseAddress } from '../../../shared/protocol/address.js';
import { Kind } from '../../../shared/protocol/gen/pdu_pb.js';
import { compileTemplate, type Pattern, type Template } from '../../../shared/protocol/templates/template.js';
import { encodeBody } from '../../../shared/protocol/values/codec.js';
import { type Params, writeParams } from '../../../shared/protocol/values/params.js';
import { checkHandler } from '../../core/events.js';
import type { HandlerOptions } from '../../core/handlers.js';
import { checkMaxAttempts } from '../../core/suspects.js';
import {
  checkConcurrency,
  checkSignal,
  checkTime,
  checkWriteOptions,
  DEFAULT_TIMEOUT_MS,
  type WriteOptions,
} from '../call-options.js';
import type { DeviceParts } from '../parts.js';
import { OwnTuples } from './own-tuples.js';
import { SharedTuples } from './shared-tuples.js';
import type {
  Claim,
  ClaimOptions,
  SearchOptions,
  SearchTerms,
  SpaceTuple,
  TupleHandler,
  TupleSubscription,
} from './tuple-types.js';

/** Plain tuples: for this device and its peers, for groups, and in domains' shared spaces. */
export interface TupleSpace {
  write(tuple: { to: string; params?: Params }, options?: WriteOptions): Promise<void>;
  /** The oldest tuple that matches, which stays where it is. */
  read(template: Template, options?: SearchOptions): Promise<SpaceTuple | undefined>;
  /** Removes the oldest tuple that matches. Each tuple has one taker. */
  take(template: Template, options?: SearchOptions): Promise<SpaceTuple | undefined>;
  /** Like `take` from a shared space, but the tuple is offered again unless `done()` is called in time. */
  claim(template: Template, options?: ClaimOptions): Promise<Claim | undefined>;
  /** Consumes every tuple that matches, as a standing take. */
  subscribe(template: Template, handler: TupleHandler, options?: HandlerOptions): Promise<TupleSubscription>;
}

/** What a closing device does about its searches. */
export interface Searches {
  /** Ends those that wait for a match. */
  endWaiting(): void;
  /** Puts back whatever the takes that are still under way may get. */
  abandon(): void;
}

export function createTupleSpace(parts: DeviceParts): [TupleSpace, Searches] {
  const { calls, context, operations } = parts;
  const { leaseMs } = context.limits;
  const [own, shared] = [new OwnTuples(parts), new SharedTuples(parts)];

  const holderOf = ({ to }: Pattern): OwnTuples | SharedTuples => {
    operations.checkOpen();
    const address = parseAddress(to);
    if (address.kind === 'space') return shared;
    if (address.kind === 'group' || address.device === context.id) return own;
    const message = `${context.id} cannot look at the tuples for ${to}. Use its own address, a group or a shared space.`;
    throw new EsperantoError('permission_denied', message);
  };
  const termsOf = (options: SearchOptions, what: string, ...further: string[]): SearchTerms => {
    checkOptionNames(options, ['timeout', 'signal', ...further], what);
    return { waitMs: checkTime(options.timeout ?? 0, 'timeout', leaseMs), signal: checkSignal(options.signal) };
  };
  const search =
    (what: 'read' | 'take'): TupleSpace['read'] =>
    async (template, options = {}) => {
      const pattern = compileTemplate(template);
      return holderOf(pattern).search(pattern, termsOf(options, what), what === 'take');
    };

  const space: TupleSpace = {
    write: (tuple, options) =>
      calls.write('tuple', () => {
        if (typeof tuple !== 'object' || tuple === null)
          throw invalid(`A tuple is an object like { to, params }, not ${quote(tuple)}.`);
        checkOptionNames(tuple, ['to', 'params'], 'A tuple');
        const { to, params = {} } = tuple;
        const kind = parseAddress(to).kind === 'group' ? Kind.EVENT : Kind.ONEWAY;
        const terms = checkWriteOptions(options, { name: 'write' }, leaseMs);
        const body = encodeBody((writer) => writeParams(writer, params));
        return [{ kind, to }, body, terms, params];
      }),
    read: search('read'),
    take: search('take'),
    async claim(template, options = {}) {
      const pattern = compileTemplate(template);
      const terms = termsOf(options, 'claim', 'hold', 'maxAttempts');
      if (holderOf(pattern) !== shared)
        throw invalid(`Only a shared space has claims, and ${pattern.to} is none. Use take or subscribe.`);
      const holdMs = checkTime(options.hold ?? DEFAULT_TIMEOUT_MS, 'hold', leaseMs);
      return shared.claim(pattern, terms, holdMs, checkMaxAttempts(options.maxAttempts));
    },
    async subscribe(template, handler, options = {}) {
      const pattern = compileTemplate(template);
      checkHandler(handler, 'subscribe');
      checkOptionNames(options, ['concurrency', 'maxAttempts'], 'subscribe');
      const concurrency = checkConcurrency(options.concurrency);
      if (holderOf(pattern) === shared)
        return shared.subscribe(pattern, handler, checkMaxAttempts(options.maxAttempts), concurrency);
      return own.subscribe(pattern, handler, parts.handlers.starterFor(options, concurrency));
    },
  };
  const endWaiting = (): void => {
    own.close();
    shared.close();
  };
  return [space, { endWaiting, abandon: () => shared.abandonTakes() }];
}

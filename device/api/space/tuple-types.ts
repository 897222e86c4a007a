import type { Closable } from '../../../shared/base/closable.js';
import type { Metadata } from '../../../shared/protocol/metadata.js';
import type { Params } from '../../../shared/protocol/values/params.js';
import type { Call } from '../../core/handlers.js';
import { invokePlain, type PlainCall, type PlainParts } from '../plain-handler.js';

/** A tuple as `read`, `take` and `subscribe` give it. */
export interface SpaceTuple {
  readonly id: string;
  /** The device that wrote it. */
  readonly from: string;
  readonly to: string;
  readonly params: Params;
  readonly metadata: Metadata;
}

export type TupleHandler = (tuple: SpaceTuple, call: Call) => unknown;

export interface SearchOptions {
  /** How long to wait for a match, in milliseconds. Without it nothing waits. */
  timeout?: number;
  signal?: AbortSignal;
}

export interface SearchTerms {
  readonly waitMs: number;
  readonly signal: AbortSignal | undefined;
}

export interface ClaimOptions extends SearchOptions {
  /** How long the tuple is hidden from others, in milliseconds. 30 s. */
  hold?: number;
  /** A tuple becomes a dead letter once so many of its holders have died. 5. */
  maxAttempts?: number;
}

/** A tuple that is hidden from others while this device works on it, and is offered again unless that gets done. */
export interface Claim {
  readonly tuple: SpaceTuple;
  /** 1 the first time that anyone claims the tuple. */
  readonly attempt: number;
  /** Removes the tuple. Rejects with `aborted` if the claim lapsed and someone else has had the tuple since. */
  done(): Promise<void>;
  /** Offers the tuple again at once. */
  release(): Promise<void>;
  /** Holds the tuple for this many milliseconds from now, or for the original hold. */
  extend(hold?: number): Promise<void>;
}

export interface TupleSubscription extends Closable {
  /** Handlers that are running finish. Tuples that have not started stay where they were. */
  close(): Promise<void>;
}

export function invokeTupleHandler(
  parts: PlainParts,
  handler: TupleHandler,
  tuple: SpaceTuple,
  call: Call,
  origin: Pick<PlainCall, 'delivery' | 'failed'>,
): Promise<void> | undefined {
  return invokePlain(
    parts,
    { style: 'tuple', to: tuple.to, call, ...origin },
    () => tuple.params,
    () => handler(tuple, call),
  );
}

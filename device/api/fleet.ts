import type { Rollout, RolloutProgress } from '../core/rollout.js';
import type { WriteOptions } from './call-options.js';

/** For a notification or a group call. */
export interface FleetOptions extends WriteOptions {
  /**
   * The latest call of this method under the key also reaches those who join or listen later. It lasts until it is
   * replaced or cleared, unless it has a lease. `true` stands for the method's name.
   */
  retain?: string | true;
  /** With `until: 'consumed'`: hears who has answered so far, at most every 50 ms, and never after the outcome. */
  onProgress?: (progress: RolloutProgress) => unknown;
}

/** A `notify` method, or a `oneway` method of a group. */
export interface FleetMethod<Args> {
  /** Resolves once every receiver has finished with it, and names them. */
  (args: Args, options: FleetOptions & { until: 'consumed' }): Promise<Rollout>;
  (
    ...call: object extends Args ? [args?: Args, options?: FleetOptions] : [args: Args, options?: FleetOptions]
  ): Promise<void>;
  /** Ends what is retained under the key, so that later receivers get nothing. Resolves once a mediator has stored that. */
  clear(retain?: string | true, options?: Pick<WriteOptions, 'timeout' | 'signal' | 'priority'>): Promise<void>;
}

/** A client's stub when its address is a group. */
export type GroupStub<StubC> = {
  [Name in keyof StubC]: StubC[Name] extends (args: infer Args, options?: infer Options) => unknown
    ? 'until' extends keyof NonNullable<Options>
      ? FleetMethod<NonNullable<Args>>
      : StubC[Name]
    : StubC[Name];
};

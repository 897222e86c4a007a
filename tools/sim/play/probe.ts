import { defineInterface } from '../../../shared/protocol/interface.js';
import { wire } from '../../../shared/protocol/values/wire.js';

export interface ProbeArguments {
  readonly flow: number;
  readonly n: number;
  readonly order: number;
  readonly workMs: number;
  readonly payload: Uint8Array;
}

export interface ProbeAnswer {
  readonly answer: number;
}

/** The part of a handler's second argument that a probe reads. */
export interface ProbeCall {
  readonly from: string;
  readonly late?: boolean;
}

type Handler<Result> = (args: ProbeArguments, call: ProbeCall) => Result | Promise<Result>;
type Answers = AsyncIterable<{ from: string; ok: true; value: ProbeAnswer } | { from: string; ok: false }>;

export interface ProbeStubC {
  ask(args: ProbeArguments, options: { timeout: number }): Promise<ProbeAnswer>;
  tell(args: ProbeArguments, options: { lease: number }): Promise<void>;
}

export interface ProbeStubS {
  announce(args: ProbeArguments, options: { lease: number }): Promise<void>;
  poll(args: ProbeArguments, options: { timeout: number }): Answers & { readonly summary?: { complete: boolean } };
}

const parameters = { flow: wire.long, n: wire.long, order: wire.long, workMs: wire.double, payload: wire.octets };
const out = { answer: wire.long };

/** The interface that a scenario's workload calls: one method in each style. */
export const Probe = defineInterface<
  ProbeStubC,
  { ask: Handler<ProbeAnswer>; tell: Handler<unknown> },
  ProbeStubS,
  { announce: Handler<unknown>; poll: Handler<ProbeAnswer> }
>('esperanto.sim.Probe', {
  ask: { kind: 'reqres', in: parameters, out },
  tell: { kind: 'oneway', in: parameters },
  announce: { kind: 'notify', in: parameters },
  poll: { kind: 'solres', in: parameters, out },
});

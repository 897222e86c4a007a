// The services of the user's interfaces, as a program calls them.
import { DEFAULT_TIMEOUT_MS, type WriteOptions } from '../../device/api/call-options.js';
import { clearRetained, createServerStub } from '../../device/api/calls.js';
import type { RollCall } from '../../device/api/roll-call.js';
import { type Rollout, RolloutError } from '../../device/core/rollout.js';
import { EsperantoError, invalid, messageOf } from '../../shared/base/errors.js';
import { checkName } from '../../shared/protocol/address.js';
import { type AgentContext, write } from './context.js';
import { Declared, failureOf } from './failures.js';
import type { MappedInterface, MappedMethod } from './mapping/index.js';
import { FLEET_TERMS, SERVICE_TERMS, type TermName, WRITE_TERMS } from './metadata.js';
import { pour, type Route, type Rpc } from './rpc.js';

const ASKING_TERMS: readonly TermName[] = ['lease', 'priority', 'metadata'];

/** `peersOf` names the peers that serve an interface, each with its service if it is a member of one. */
export function callingRoutes(
  context: AgentContext,
  mapped: MappedInterface,
  peersOf: (interfaceName: string) => ReadonlyMap<string, string | undefined>,
): Route[] {
  const { device, parts, ownCalls, progress } = context;
  const { descriptor } = mapped;

  const methodOf = (
    { name, kind }: MappedMethod,
    { terms }: Rpc,
  ): ((args: unknown, options: object) => unknown) | undefined => {
    if (kind === 'notify' || kind === 'solres') {
      const peer = speakerOf(terms.as);
      const service = peersOf(descriptor.name).get(peer);
      return createServerStub(parts, descriptor, peer, service)[name];
    }
    if (terms.to === undefined)
      throw invalid(
        'The call has no address. Give the metadata esperanto-to, like hub@north/dispatch or service:dispatch.',
      );
    return device.stub(descriptor, terms.to)[name];
  };

  const invoke = (method: MappedMethod, request: Uint8Array, rpc: Rpc, options: object): unknown =>
    methodOf(method, rpc)?.(method.args.decode(request), options);

  /** The response of a one-way method is empty, so the devices are named to its watchers, and failures in its status. */
  const send = async (method: MappedMethod, request: Uint8Array, rpc: Rpc, options: WriteOptions): Promise<void> => {
    const { retain, clear, progress: name } = rpc.terms;
    if (clear !== undefined) {
      const other = retain === undefined ? Object.keys(rpc.terms.options).find((key) => key !== 'priority') : 'retain';
      if (other !== undefined && other !== 'metadata')
        throw invalid(`esperanto-clear makes no call. Leave out esperanto-${other}.`);
      const { timeout, signal, priority } = options;
      return void (await clearRetained(methodOf(method, rpc), clear, { timeout, signal, priority }));
    }
    await progress.watched(name, async (option) => {
      const given = { ...options, ...option, ...(retain !== undefined && { retain }) };
      const outcome = await Promise.resolve(invoke(method, request, rpc, given)).catch((error: unknown) => {
        if (error instanceof RolloutError) {
          const { done, failed, missing, unreachableDomains } = error;
          progress.conclude(name, { done, failed, missing, unreachableDomains });
        }
        throw error;
      });
      if (!isRollout(outcome)) return;
      progress.conclude(name, { ...outcome, missing: [], unreachableDomains: [] });
      const [first, { length }] = [outcome.failed[0], outcome.failed];
      if (first === undefined) return;
      const message = `${method.name} failed on ${length} of ${length + outcome.done.length} devices. On ${first.device}: ${first.message}`;
      throw new EsperantoError(first.code, message, { mayHaveRun: true });
    });
  };

  const speakerOf = (named: string | undefined): string => {
    if (named !== undefined) return checkName(named, 'esperanto-as');
    const [only, ...others] = peersOf(descriptor.name).keys();
    if (only !== undefined && others.length === 0) return only;
    const cause = `${only === undefined ? 'No peer serves' : 'Several peers serve'} ${descriptor.name} here`;
    throw invalid(`${cause}. Name the one that speaks in the metadata esperanto-as, like dispatch.`);
  };

  /** A call with a key, or with a lease beyond its timeout, is meant to run even if nobody waits for it. */
  const askingOptions = (
    { name }: MappedMethod,
    { terms: { options }, timeoutMs, cancelled, abandoned }: Rpc,
  ): object => {
    const leaseMs = options.lease ?? descriptor.methods.get(name)?.leaseMs ?? 0;
    const outlivesCaller = options.key !== undefined || leaseMs > (timeoutMs ?? DEFAULT_TIMEOUT_MS);
    return { ...options, timeout: timeoutMs, signal: outlivesCaller ? cancelled : abandoned };
  };

  const oneWay = (method: MappedMethod): Route => ({
    path: method.path,
    type: 'unary',
    terms: [
      ...(method.kind === 'oneway' ? (['to', ...SERVICE_TERMS] as const) : (['as'] as const)),
      ...WRITE_TERMS,
      ...FLEET_TERMS,
    ],
    async handle(request, rpc) {
      await write(context, rpc, (options) => send(method, request, rpc, options));
      return method.result.encode(undefined);
    },
  });

  const requestResponse = (method: MappedMethod): Route => ({
    path: method.path,
    type: 'unary',
    terms: ['to', 'key', 'progress', ...SERVICE_TERMS, ...ASKING_TERMS],
    async handle(request, rpc) {
      const result = await progress
        .watched(rpc.terms.progress, (option) =>
          ownCalls.during(invoke(method, request, rpc, { ...askingOptions(method, rpc), ...option })),
        )
        .catch((error: unknown) => Promise.reject(forProgram(method, error)));
      return afterRunning(() => method.result.encode(result));
    },
  });

  const solicitResponse = (method: MappedMethod, rollCall: NonNullable<MappedMethod['rollCall']>): Route[] => [
    {
      path: rollCall.path,
      type: 'serverStream',
      terms: ['as', ...ASKING_TERMS],
      async handle(request, rpc, out) {
        const answers = invoke(method, request, rpc, askingOptions(method, rpc));
        if (!isRollCall(answers)) throw new EsperantoError('internal', `${method.name} gave no roll call.`);
        await ownCalls.during(
          pour(answers, rpc, out, (answer) => {
            try {
              if (!answer.ok) throw answer.error;
              return afterRunning(() => rollCall.answer(answer.from, answer.value));
            } catch (error) {
              return rollCall.failure(answer.from, failureOf(forProgram(method, error)));
            }
          }),
        );
        out.write(rollCall.summary(answers.summary));
      },
    },
    {
      path: method.path,
      type: 'unary',
      terms: ['as', ...ASKING_TERMS],
      async handle() {
        const message = `${method.path} is for a listener to implement. To ask every listener, call ${rollCall.path}.`;
        throw new EsperantoError('unimplemented', message);
      },
    },
  ];

  return mapped.methods.flatMap((method) => {
    if (method.rollCall !== undefined) return solicitResponse(method, method.rollCall);
    return method.kind === 'reqres' ? requestResponse(method) : oneWay(method);
  });
}

export function forProgram(method: MappedMethod, error: unknown): unknown {
  const detail = afterRunning(() => method.packException(error));
  return detail === undefined ? error : new Declared(messageOf(error), detail);
}

/** An answer that cannot be converted must not pass for a call that was refused. */
export function afterRunning<Result>(convert: () => Result): Result {
  try {
    return convert();
  } catch (cause) {
    throw new EsperantoError('internal', `The answer has no form in gRPC. ${messageOf(cause)}`, { mayHaveRun: true });
  }
}

function isRollout(outcome: unknown): outcome is Rollout {
  return typeof outcome === 'object' && outcome !== null && 'failed' in outcome;
}

function isRollCall(outcome: unknown): outcome is RollCall<unknown> {
  return typeof outcome === 'object' && outcome !== null && Symbol.asyncIterator in outcome;
}

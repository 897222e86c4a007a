// A program's view of the calls that the agent has made: what is unfinished, taking one back, and its outcome.
import type { MessageInitShape } from '@bufbuild/protobuf';
import { AsyncQueue } from '../../device/api/async-queue.js';
import type { DeviceEvents, OutboxEntry } from '../../device/core/events.js';
import { EsperantoError } from '../../shared/base/errors.js';
import {
  AgentService,
  type ListOutboxResponseSchema,
  type WatchOutboxResponseSchema,
} from '../../shared/protocol/gen/agent_pb.js';
import { afterRunning, forProgram } from './calling.js';
import type { AgentContext } from './context.js';
import type { MappedMethod, Mapping } from './mapping/index.js';
import { given, pour, type Route, streaming, unary, whenAborted } from './rpc.js';
import { messagesOf } from './values.js';

/** A long outbox is read in pieces, so that other calls get their turns. */
const PAGE = 256;
const MOST_UNREAD_CHANGES = 100_000;

type Listed = MessageInitShape<typeof ListOutboxResponseSchema>;

export function outboxRoutes({ device, parts, ownCalls }: AgentContext, mapping: Mapping): Route[] {
  const methodOf = (named: { readonly interface: string; readonly method: string }): MappedMethod | undefined =>
    mapping.interfaces.get(named.interface)?.methods.find(({ name }) => name === named.method);

  const messageOfEntry = ({ args, age: ageMs, ...entry }: OutboxEntry): Listed => {
    const tuple = parts.outbox.find(entry.id);
    try {
      const request = tuple && methodOf(tuple.route)?.packArgs(args);
      if (request !== undefined) return { ...entry, ageMs, request };
    } catch {
      // An earlier agent made it, with another version of the interface.
    }
    return { ...entry, ageMs, params: tuple && messagesOf(parts.readParams(tuple.body)) };
  };

  async function* list(limit: number, after: string | undefined): AsyncIterable<Listed> {
    for (let left = limit, last = after; left > 0; left -= PAGE) {
      const page = device.outbox({ limit: Math.min(left, PAGE), after: last });
      yield* page.map(messageOfEntry);
      if (page.length < PAGE) return;
      last = page.at(-1)?.id;
      await new Promise<void>((resolve) => parts.context.clock.after(0, resolve));
    }
  }

  const { listOutbox, watchOutbox, cancelCall, getResult } = AgentService.method;
  return [
    streaming(listOutbox, ({ limit, after }, rpc, out) =>
      pour(list(given(limit) ?? Infinity, given(after)), rpc, out, (entry) => entry),
    ),
    streaming(watchOutbox, async (_, rpc, out) => {
      const changes = new AsyncQueue<MessageInitShape<typeof WatchOutboxResponseSchema>>(() => {});
      changes.push({});
      const tell = ({ id, key, to, method, stage }: DeviceEvents['outbox']): void => {
        if (changes.length < MOST_UNREAD_CHANGES) changes.push({ id, key, to, method, stage });
        else
          changes.end(
            new EsperantoError('resource_exhausted', 'Changes came faster than they were read. Watch again.'),
          );
      };
      device.on('outbox', tell);
      void whenAborted(rpc.abandoned).then(() => changes.end());
      await pour(changes, rpc, out, (change) => change).finally(() => device.off('outbox', tell));
    }),
    unary(cancelCall, ({ idOrKey }) => device.cancel(idOrKey).catch(inGrpcTerms)),
    unary(getResult, async ({ key }, { timeoutMs }) => {
      const record = parts.calls.kept.recordOf(key);
      const method = record && methodOf(record);
      try {
        const result = await ownCalls.during(device.result(key, { timeout: timeoutMs }));
        return { response: method?.kind === 'reqres' ? afterRunning(() => method.packResult(result)) : undefined };
      } catch (error) {
        if (record === undefined) return inGrpcTerms(error);
        throw method === undefined ? error : forProgram(method, error);
      }
    }),
  ];
}

/** The device's remedy for an unknown key names methods that a program does not have. */
function inGrpcTerms(error: unknown): never {
  if (!(error instanceof EsperantoError) || error.code !== 'not_found') throw error;
  const message = error.message.replace('device.outbox()', 'ListOutbox').replace('device.calls()', 'ListCalls');
  throw new EsperantoError(error.code, message);
}

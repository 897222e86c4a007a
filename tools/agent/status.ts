// The device's status and notices, who is where, and moving.
import type { MessageInitShape } from '@bufbuild/protobuf';
import { AsyncQueue } from '../../device/api/async-queue.js';
import type { DeviceStatus } from '../../device/core/events.js';
import { EsperantoError, messageOf } from '../../shared/base/errors.js';
import {
  AgentService,
  type DeviceStatusSchema,
  type WatchStatusResponseSchema,
} from '../../shared/protocol/gen/agent_pb.js';
import type { AgentContext } from './context.js';
import { failureOf } from './failures.js';
import { given, pour, type Route, streaming, unary, whenAborted } from './rpc.js';

const MOST_UNREAD_NOTICES = 10_000;

type Notice = Exclude<MessageInitShape<typeof WatchStatusResponseSchema>, { $typeName: string }>['kind'];

/** Also logs the device's notices, since no program need be watching. */
export function statusRoutes({ device, log }: AgentContext): Route[] {
  const watchers = new Set<AsyncQueue<Notice>>();
  const tell = (notice: Notice): void => {
    for (const watcher of watchers) {
      if (watcher.length < MOST_UNREAD_NOTICES) watcher.push(notice);
      else
        watcher.end(new EsperantoError('resource_exhausted', 'Notices came faster than they were read. Watch again.'));
    }
  };
  device.on('status', (status) => tell({ case: 'status', value: messageOfStatus(status) }));
  device.on('expired', ({ error, ...call }) => {
    log.warn({ ...call, cause: error.message }, 'A call expired.');
    tell({ case: 'expired', value: { ...call, failure: failureOf(error), mayHaveRun: error.mayHaveRun } });
  });
  device.on('dropped', ({ reason, count }) => {
    log.warn({ reason, count }, 'Events were dropped.');
    tell({ case: 'dropped', value: { reason, count: BigInt(count ?? 0) } });
  });
  device.on('handlerError', ({ id, from, method, error }) => {
    const failure = failureOf(error);
    const cause = error instanceof Error && error.cause !== undefined ? messageOf(error.cause) : failure.message;
    log.warn(
      { id, from, method, code: error instanceof EsperantoError ? error.code : 'unknown', cause },
      'A handler failed.',
    );
    tell({ case: 'handlerError', value: { id, sender: from, method, failure } });
  });
  device.on('denied', (error) => {
    log.warn({ cause: error.message }, 'The policy has suspended a subscription.');
    tell({ case: 'denied', value: failureOf(error) });
  });

  const { getStatus, watchStatus, watchDevices, watchQos, moveOut, moveIn, listCalls } = AgentService.method;
  return [
    unary(getStatus, async () => {
      const { id, status, traffic, replaced } = device;
      const [bytesSent, bytesReceived] = [BigInt(traffic.sent), BigInt(traffic.received)];
      return { id, status: messageOfStatus(status), bytesSent, bytesReceived, replaced: BigInt(replaced) };
    }),
    streaming(watchStatus, async (_, rpc, out) => {
      const notices = new AsyncQueue<Notice>(() => {});
      notices.push({ case: 'status', value: messageOfStatus(device.status) });
      watchers.add(notices);
      void whenAborted(rpc.abandoned).then(() => notices.end());
      await pour(notices, rpc, out, (kind) => ({ kind })).finally(() => watchers.delete(notices));
    }),
    streaming(watchDevices, ({ labels }, rpc, out) =>
      pour(device.watchDevices({ signal: rpc.abandoned, labels }), rpc, out, (one) => ({
        ...one,
        outdated: [...one.outdated],
      })),
    ),
    streaming(watchQos, ({ to, latencyMs, loss, bytesPerSecond }, rpc, out) => {
      const verdicts = device.watchQos(to, {
        latency: latencyMs,
        loss,
        bandwidth: bytesPerSecond,
        signal: rpc.abandoned,
      });
      return pour(verdicts, rpc, out, ({ latency, bandwidth, ...verdict }) => ({
        ...verdict,
        latencyMs: latency,
        bytesPerSecond: bandwidth,
      }));
    }),
    streaming(listCalls, (_, rpc, out) => pour(device.calls(), rpc, out, (call) => call)),
    unary(moveOut, () => device.moveOut()),
    unary(moveIn, ({ mediator }, { timeoutMs }) => device.moveIn(given(mediator), { timeout: timeoutMs })),
  ];
}

function messageOfStatus({ rtt, ...status }: DeviceStatus): MessageInitShape<typeof DeviceStatusSchema> {
  return { ...status, rttMs: rtt };
}

import type { WriteOptions } from '../../device/api/call-options.js';
import type { Device } from '../../device/api/device.js';
import type { SubscribeOptions } from '../../device/api/events/subscription.js';
import type { DeviceParts } from '../../device/api/parts.js';
import type { Logger } from '../../shared/base/log.js';
import type { ListenRequest, SubscribeRequest } from '../../shared/protocol/gen/agent_pb.js';
import type { Receipts } from './feed.js';
import type { OwnCalls } from './own-calls.js';
import type { Progress } from './progress.js';
import { given, type Rpc } from './rpc.js';

/** What the agent's services share. */
export interface AgentContext {
  readonly device: Device;
  readonly parts: DeviceParts;
  readonly log: Logger;
  readonly ownCalls: OwnCalls;
  readonly progress: Progress;
  readonly receipts: Receipts;
}

/** Makes a one-way call. It goes on if its program dies, as it would from a state file. */
export async function write(
  { ownCalls }: AgentContext,
  { terms: { options, retain }, timeoutMs, givenUp, cancelled }: Rpc,
  send: (options: WriteOptions) => unknown,
): Promise<void> {
  // Its timeout would withdraw it too, but the timeout of one who attaches to a key would not.
  // Nor does that of a retained roll-out.
  const outlastsDeadline = options.key !== undefined || (retain !== undefined && options.until === 'consumed');
  const outcome = send({ ...options, timeout: timeoutMs, signal: outlastsDeadline ? cancelled : givenUp });
  await (options.until === 'consumed' ? ownCalls.during(outcome) : outcome);
}

/** Ends what a stream had opened. A device that has closed has let go of it already. */
export async function release({ device }: AgentContext, opened: { close(): Promise<void> }): Promise<void> {
  if (device.status.state !== 'closed') await opened.close();
}

export function subscriptionOptions(request: ListenRequest | SubscribeRequest): SubscribeOptions {
  const { name, leaseMs, threshold, maxAttempts, service } = request;
  return {
    name: given(name),
    lease: given(leaseMs),
    threshold: given(threshold),
    maxAttempts: given(maxAttempts),
    service: given(service),
  };
}

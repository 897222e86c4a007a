import { isPublished, type DevicePlan, type Flow, type Plan } from '../plan.js';

/** One device's share of a plan. Plain data, so that it can go to another process. */
export interface Part extends DevicePlan, Pick<Plan, 'seed' | 'durationMs'> {
  /** The flows that it sends, by their place in the plan. */
  readonly sends: Map<number, Flow>;
  /** The addresses of the servers that it listens to. */
  readonly feeds: Set<string>;
}

export function partsOf({ devices, flows, seed, durationMs }: Plan): Part[] {
  const parts = new Map<string, Part>(
    devices.map((device) => [device.id, { ...device, seed, durationMs, sends: new Map(), feeds: new Set() }]),
  );
  for (const [index, flow] of flows.entries()) {
    parts.get(flow.sender)?.sends.set(index, flow);
    if (isPublished(flow.style)) for (const id of flow.receivers) parts.get(id)?.feeds.add(flow.address);
  }
  return [...parts.values()];
}

import type { Endpoint } from '../../../shared/base/endpoint.js';
import { EsperantoError, messageOf } from '../../../shared/base/errors.js';
import type { DeviceObservation } from '../apps/translator.js';
import type { Ties } from '../graph.js';
import type { DeviceWork } from '../plan.js';

/** Where a mediator listens: for devices, and for other mediators. */
export interface Ports {
  readonly devices: Endpoint;
  readonly links: Endpoint;
}

/** From the parent to a child. */
export type Order =
  | { readonly kind: 'listen'; readonly data: string; readonly ports: Ports }
  /** `routes` gives the relay through which to dial each domain. */
  | { readonly kind: 'mediate'; readonly domain: string; readonly ties: Ties; readonly routes: Routes }
  | { readonly kind: 'prepare'; readonly devices: readonly { readonly work: DeviceWork; readonly routes: Routes }[] }
  | { readonly kind: 'begin'; readonly beganAtMs: number }
  | { readonly kind: 'flush' };

export type Routes = ReadonlyMap<string, string>;

/** From a child to the parent. Each order is answered by one `done`. */
export type Report =
  | { readonly kind: 'done'; readonly ports?: Ports }
  | { readonly kind: 'observed'; readonly observations: readonly DeviceObservation[] }
  | { readonly kind: 'failed'; readonly message: string; readonly code?: string };

/** A monotonic time on which all processes of this machine agree. */
export function machineNowMs(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

export function report(message: Report): void {
  // Sending fails only when the parent has gone, and then `disconnect` ends this process.
  process.send?.(message, () => {});
}

export function reportFailure(cause: unknown): void {
  if (cause instanceof EsperantoError) report({ kind: 'failed', message: cause.message, code: cause.code });
  else report({ kind: 'failed', message: (cause instanceof Error ? cause.stack : undefined) ?? messageOf(cause) });
}

/** Makes this process a child that follows orders, and dies with its parent however that ends. */
export function obey(follow: (order: Order) => Promise<Ports | undefined>): void {
  const die = (): void => void process.kill(process.pid, 'SIGKILL');
  if (!process.connected) die();
  process.on('disconnect', die);
  // Ctrl-C reaches the whole process group. The parent tidies up, and would take an early exit for a crash.
  process.on('SIGINT', () => {});
  process.on('message', (order: Order) => {
    follow(order).then((ports) => report({ kind: 'done', ports }), reportFailure);
  });
}

import type { Holdings } from './neighbour-reports.js';

/** `blocked` says that something is left which cannot leave as things stand. The mediator goes on trying. */
export type DrainState = 'serving' | 'draining' | 'drained' | 'blocked';

export type DrainCause = 'no_neighbour' | 'device_stuck' | 'host_unreachable' | 'link_filter';

export interface DrainObstacle {
  readonly cause: DrainCause;
  /** How many devices or shared spaces it concerns, and the first ten of them. */
  readonly count: number;
  readonly names: readonly string[];
  readonly message: string;
}

export interface DrainReport {
  readonly domain: string;
  readonly state: DrainState;
  /** What has yet to leave. Absent devices are those whose tuples wait here while they are offline. */
  readonly left: { readonly devices: number; readonly absentDevices: number; readonly tuples: number };
  /** What belongs to the domain, and is out of reach while no mediator serves it. */
  readonly stays: Holdings;
  readonly obstacles: readonly DrainObstacle[];
  /** Groups of domains that reach each other only through this one. Empty if the rest stay connected without it. */
  readonly separates: readonly (readonly string[])[];
  /** Processes that may take over the domain, with all that is left, when this one stops. */
  readonly standbys: number;
}

export interface DrainOptions {
  /** The domain to send everything to. Without it, the nearest domains share it. */
  readonly to?: string | undefined;
  /** How long to wait, in milliseconds. The drain goes on afterwards. Five minutes unless given. */
  readonly timeout?: number | undefined;
}

const NAMES_SHOWN = 10;

const EXPLANATIONS: Record<DrainCause, (to: string | undefined) => string> = {
  no_neighbour: (to) =>
    to === undefined
      ? 'No other mediator can be reached that is not draining too. Start one, or end its drain.'
      : `The mediator of ${to} cannot be reached, or is draining too. Start it, or choose another.`,
  device_stuck: () =>
    'These devices reached no other mediator with room, and are still served here. Check their network, their ' +
    "learnMediators option, and the other mediators' --advertise and limits.devices.",
  host_unreachable: () =>
    'Tuples for these wait for a domain that cannot be reached or does not exist. They are kept on disk.',
  link_filter: (to) =>
    to === undefined
      ? 'Every mediator that could take these lies beyond a link filter, which changes what they hear and who hears ' +
        'them. Name one with --to to accept that, or stop this mediator with them still here.'
      : `Events wait for these, which a link filter on the way to ${to} might discard. They leave once they have ` +
        'had them, and the events are kept on disk until then.',
};

export function obstacleOf(cause: DrainCause, names: ReadonlySet<string>, to: string | undefined): DrainObstacle {
  return { cause, count: names.size, names: [...names].slice(0, NAMES_SHOWN), message: EXPLANATIONS[cause](to) };
}

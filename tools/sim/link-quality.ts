/** How a link treats what crosses it, in each direction. */
export interface LinkQuality {
  readonly delayMs: number;
  /** Up to this much is added to each delay at random, which also reorders datagrams. */
  readonly jitterMs: number;
  /** The share of datagrams lost, from 0 to 1. */
  readonly loss: number;
  /** The share of datagrams that arrive twice. */
  readonly duplicate: number;
  /** How many datagrams in a row a loss takes, on average. */
  readonly burst?: number;
  /** The share of datagrams that are held back, so that later ones overtake them. */
  readonly reorder?: number;
  /** The share of datagrams that arrive with a bit changed. */
  readonly corrupt?: number;
  /** Larger datagrams vanish. */
  readonly mtuBytes?: number;
  /** With false, streams pass and datagrams do not. */
  readonly udp?: boolean;
  readonly bytesPerSecond?: number;
  /** A router drops a datagram that would wait longer than this for a narrow link. */
  readonly bufferMs?: number;
}

export const DEFAULT_BUFFER_MS = 100;

/** Between a device and a mediator, unless told otherwise. */
export const DEFAULT_ACCESS: LinkQuality = { delayMs: 2, jitterMs: 0, loss: 0, duplicate: 0 };
/** Between two mediators, unless told otherwise. */
export const DEFAULT_BACKBONE: LinkQuality = { delayMs: 10, jitterMs: 0, loss: 0, duplicate: 0 };

export const PROFILE_NAMES = ['wifi', 'bluetooth', 'lte', 'satellite'] as const;

/** Assumptions for a first plan, and not measurements. */
export const LINK_PROFILES: Record<(typeof PROFILE_NAMES)[number], Partial<LinkQuality>> = {
  wifi: { delayMs: 3, jitterMs: 5, loss: 0.005, bytesPerSecond: 5_000_000 },
  bluetooth: { delayMs: 15, jitterMs: 15, loss: 0.01, bytesPerSecond: 80_000 },
  lte: { delayMs: 25, jitterMs: 20, loss: 0.005, bytesPerSecond: 1_000_000 },
  satellite: { delayMs: 300, jitterMs: 40, loss: 0.01, bytesPerSecond: 125_000 },
};

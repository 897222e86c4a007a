import type { HopTap, Tap } from '../../../shared/protocol/hop.js';

const ignore = (): void => {};
const UNWATCHED_HOP: HopTap = { sent: ignore, arrived: ignore, receipt: ignore };

/** A tap that tells `onWritten` of each new tuple, before any other tap hears of it. */
export function tapWrites(onWritten: Tap['written'] | undefined, other?: Tap): Tap | undefined {
  if (onWritten === undefined) return other;
  return {
    hop: (peer) => other?.hop(peer) ?? UNWATCHED_HOP,
    outbox: (size) => other?.outbox(size),
    written(tuple) {
      onWritten(tuple);
      other?.written(tuple);
    },
  };
}

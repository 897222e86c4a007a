import { platform } from '#platform';

/** Protocol logic draws only from this, so a simulation replays from its seed. */
export interface Random {
  /** Fit for keys, outside the simulator. */
  bytes(length: number): Uint8Array;
  /** From 0 up to, but not including, 1. For jitter. */
  fraction(): number;
}

/** A name that nobody else will pick: 72 random bits as twelve URL-safe characters. */
export function randomName(random: Random): string {
  return platform.toText(random.bytes(9), 'base64url');
}

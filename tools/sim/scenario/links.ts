import { LINK_PROFILES, type LinkQuality } from '../link-quality.js';
import type { Scenario } from './schema.js';

type LinkEntry = Scenario['domains'][number]['access'];

/** Holds only what the entry and its profile give. */
export function changesOf(link: LinkEntry): Partial<LinkQuality> {
  const { profile, delay, jitter, mtu, udp, bandwidth, ...shares } = link ?? {};
  const named = { delayMs: delay, jitterMs: jitter, mtuBytes: mtu, udp, bytesPerSecond: bandwidth, ...shares };
  const given = Object.entries(named).filter(([, value]) => value !== undefined);
  return { ...(profile && LINK_PROFILES[profile]), ...Object.fromEntries(given) };
}

export function qualityOf(link: LinkEntry, usual: LinkQuality): LinkQuality {
  return { ...usual, ...changesOf(link) };
}

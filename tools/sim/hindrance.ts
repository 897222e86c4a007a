import type { LinkQuality } from './link-quality.js';
import type { Drive } from './virtual/process.js';

/** A fault that leaves its host's process alive. `other` is a host, or `'*'` for all of them. */
export type Hindrance =
  | { readonly kind: 'degrade'; readonly other: string; readonly changes: Partial<LinkQuality> }
  | { readonly kind: 'partition' | 'block to' | 'block from'; readonly other: string }
  | { readonly kind: 'readdress' | 'rebind' | 'suspend' }
  | { readonly kind: 'disk'; readonly drive: Drive }
  | { readonly kind: 'step clock'; readonly byMs: number }
  | { readonly kind: 'throttle'; readonly periodMs: number };

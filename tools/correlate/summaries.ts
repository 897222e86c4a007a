import type { Device } from '../../device/api/device.js';
import type { PublishedEvent } from '../../device/api/events/publish-subscribe.js';
import { Alarm, type Clock } from '../../shared/base/clock.js';
import { type Params, readTypedParams } from '../../shared/protocol/values/params.js';
import { digestOf } from './patterns.js';
import { LIMITS, type Limits } from './rules.js';
import { type Row, sizeOf, type State, type Stored } from './state.js';

const RETRY_MS = 5_000;
const LONGEST_LINK = 512;
const MOST_IN_FLIGHT = 256;
const METADATA = { id: 'correlate-id', chain: 'correlate-chain', unsure: 'correlate-unsure' } as const;

export interface PublishedSummary {
  readonly id: string;
  readonly rule: string;
  readonly attributes: Params;
  readonly unsure: boolean;
}

export interface OutboxParts {
  readonly device: Device;
  readonly clock: Clock;
  readonly state: State;
  readonly limits: Limits;
  readonly published: (summary: PublishedSummary) => void;
  readonly failed: (error: unknown) => void;
}

/** What makes an event the same as another, and the rules that led to it if it is another correlator's summary. */
export function originOf({ id, from, metadata }: PublishedEvent): Pick<Row<'held'>, 'id' | 'chain'> {
  const summaryId = metadata[METADATA.id];
  if (summaryId === undefined) return { id, chain: [] };
  // Any publisher can write these, and the chain has to fit in the metadata of the next summary.
  const links = metadata[METADATA.chain]?.split(' ', LIMITS.chain) ?? [];
  return {
    id: digestOf([from, summaryId]),
    // Copies, since a part of a string keeps the whole of it in memory.
    chain: links.map((link) => (link.length > LONGEST_LINK ? digestOf([link]) : structuredClone(link))),
  };
}

/** Publishes each summary after the commit that made it, and forgets it once a mediator has stored it. */
export class Outbox {
  readonly #parts: OutboxParts;
  readonly #retry: Alarm;
  /** Committed, and not on their way. */
  #waiting: Stored<'summaries'>[] = [];
  #size = 0;
  #bytes = 0;
  #inFlight = 0;
  #isPaused = true;
  #isClosed = false;

  constructor(parts: OutboxParts) {
    this.#parts = parts;
    this.#retry = new Alarm(parts.clock, () => this.start());
  }

  async load(): Promise<void> {
    this.#waiting = await this.#parts.state.read('summaries');
    for (const { row } of this.#waiting) this.#account(row, 1);
  }

  /** How full it is; 1 at the limit. */
  get fullness(): number {
    const { unsentSummaries, unsentBytes } = this.#parts.limits;
    return Math.max(this.#size / unsentSummaries, this.#bytes / unsentBytes);
  }

  start(): void {
    this.#isPaused = false;
    this.#waiting.sort((a, b) => Number(a.key) - Number(b.key));
    this.#send();
  }

  add(summary: Row<'summaries'>): void {
    const { state } = this.#parts;
    const stored = state.add('summaries', summary);
    this.#account(summary, 1);
    state.journal.afterCommit(() => {
      this.#waiting.push(stored);
      this.#send();
    });
  }

  /** Sends no more. What is on its way is still struck off if it arrives. */
  close(): void {
    this.#isClosed = true;
    this.#retry.cancel();
  }

  #account(summary: Row<'summaries'>, sign: 1 | -1): void {
    this.#size += sign;
    this.#bytes += sign * sizeOf(summary, summary.attributes);
  }

  #send(): void {
    if (this.#isPaused || this.#isClosed) return;
    for (const summary of this.#waiting.splice(0, MOST_IN_FLIGHT - this.#inFlight)) void this.#publish(summary);
  }

  async #publish(summary: Stored<'summaries'>): Promise<void> {
    const { device, clock, state, published, failed } = this.#parts;
    const { id, rule, chain, leaseMs, isUnsure } = summary.row;
    const attributes = readTypedParams(summary.row.attributes);
    const metadata = {
      [METADATA.id]: id,
      [METADATA.chain]: chain.join(' '),
      [METADATA.unsure]: isUnsure ? 'true' : undefined,
    };
    this.#inFlight++;
    try {
      await device.publish(attributes, { lease: leaseMs, metadata });
    } catch (error) {
      if (this.#isClosed) return;
      this.#waiting.push(summary);
      this.#isPaused = true;
      this.#retry.ringBy(clock.now() + RETRY_MS);
      return failed(error);
    } finally {
      this.#inFlight--;
    }
    this.#account(summary.row, -1);
    state.delete('summaries', summary.key);
    // Until this commit, a crash would publish the summary again.
    state.journal.afterCommit(() => published({ id, rule, attributes, unsure: isUnsure }));
    this.#send();
  }
}

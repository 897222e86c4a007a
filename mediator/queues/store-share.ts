import type { Remark } from '../../shared/protocol/hop.js';
import type { Needs } from '../store/journal.js';
import { NEARLY_FULL } from '../store/store.js';
import { FairShare } from './fair-share.js';

/** What a row costs besides its tuple, roughly. */
const ROW_BYTES = 200;

/** Shares out `limits.storeBytes`. Nothing can be stored past that, so the reserve for small senders lies within it. */
export class StoreShare {
  readonly #context: Needs<'domain' | 'limits' | 'journal'>;
  readonly #senders = new FairShare();
  /** Of what has been let in, and has yet to meet a commit. */
  #comingBytes = 0;

  constructor(context: Needs<'domain' | 'limits' | 'journal'>) {
    this.#context = context;
  }

  get #limitBytes(): number {
    return this.#context.limits.storeBytes * NEARLY_FULL;
  }

  get #load(): number {
    return (this.#context.journal.store.bytes + this.#comingBytes) / this.#limitBytes;
  }

  /** Why the sender may add nothing that has to be stored. */
  lackOfRoomFor(sender: string): Remark | undefined {
    const { domain, journal } = this.#context;
    if (journal.lackOfRoom !== undefined || this.#senders.admits(sender, this.#load)) return journal.lackOfRoom;
    const remedy = 'Retry once its backlog has drained, or raise its limits.storeBytes.';
    const message = `The store of ${domain} is nearly full, and the rest is kept for other senders. ${remedy}`;
    return { code: 'resource_exhausted', message };
  }

  charge(sender: string, tupleBytes: number): void {
    if (this.#limitBytes === Infinity) return;
    const bytes = ROW_BYTES + tupleBytes;
    this.#comingBytes += bytes;
    this.#senders.took(sender, bytes / this.#limitBytes, this.#load);
    this.#context.journal.afterAttempt(() => (this.#comingBytes -= bytes));
  }
}

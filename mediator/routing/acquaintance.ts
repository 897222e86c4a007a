import type { DomainPipe } from '../links/links.js';
import { PhraseReader } from './phrases.js';

/**
 * What one process of another domain is known to have heard from this one. It outlasts their pipe, so that the next
 * begins with only what is new. News is numbered in editions, and the pipe's acknowledgements show how far it has come.
 */
export class Acquaintance {
  readonly incarnation: string;
  /** It has had all that was for every domain, up to this edition. At 0 it may have had nothing. */
  edition = 0;
  /** By host: up to which edition it has had what we know of that host's devices. */
  readonly hearsay = new Map<string, number>();
  /** The devices whose whole announcements we have asked it for, and not yet had. */
  readonly gaps = new Set<string>();
  /** Those that it has sent us. */
  readonly phrases = new PhraseReader();
  readonly #facts = new WeakSet();
  #pipe: DomainPipe | undefined;
  #filters = '';
  #toldEdition = 0;
  #isConfirming = false;

  constructor(incarnation: string) {
    this.incarnation = incarnation;
  }

  /** Before this turn ends, all that it has missed has to be queued on the pipe. Under other `filters` that is everything. */
  meetOver(pipe: DomainPipe, filters: string, edition: number): void {
    if (filters !== this.#filters) {
      [this.#filters, this.edition] = [filters, 0];
      this.hearsay.clear();
    }
    this.#pipe = pipe;
    this.#isConfirming = false;
    this.told(edition);
  }

  part(): void {
    this.#pipe = undefined;
  }

  /** All up to this edition is queued on the pipe, or will be before this turn ends. */
  told(edition: number): void {
    this.#toldEdition = edition;
    if (this.#isConfirming || this.#pipe === undefined) return;
    this.#isConfirming = true;
    this.#pipe.whenDelivered(() => {
      this.edition = edition;
      this.#isConfirming = false;
      if (this.#toldEdition > edition) this.told(this.#toldEdition);
    });
  }

  whenDelivered(callback: () => void, urgency?: { isPressing: boolean }): void {
    this.#pipe?.whenDelivered(callback, urgency);
  }

  /** Of facts that never change, those that it has not had. The caller sends them in this turn. */
  unheardOf<Fact extends object>(facts: readonly Fact[]): Fact[] {
    const unheard = facts.filter((fact) => !this.#facts.has(fact));
    if (unheard.length > 0) this.whenDelivered(() => unheard.forEach((fact) => this.#facts.add(fact)));
    return unheard;
  }
}

import { BoundedMap } from '../../../shared/base/collections.js';
import { MIB } from '../../../shared/base/limits.js';
import type { Residue } from '../../../shared/match/tree/node.js';
import type { Tuple } from '../../../shared/protocol/tuple.js';
import { attributesIn, type Evaluator } from '../../services/matching/evaluator.js';
import { type Filtered, Judgement } from '../../services/matching/judgement.js';

const KEPT_BYTES = 64 * MIB;

interface Case {
  readonly event: Tuple;
  readonly judgement: Judgement;
  settling?: Promise<void> | undefined;
}

/** Runs link filters on events, and has the evaluator run the costly ones ahead of where they are asked. */
export class Verdicts {
  readonly #evaluator: Evaluator;
  /** By id, the events that have needed the evaluator. Each is asked about again when it is sent or arrives anew. */
  readonly #costly = new BoundedMap<Case>(KEPT_BYTES);
  /** The copies of an event come one after another. */
  #latest: Case | undefined;
  #isRehearsal = false;

  constructor(evaluator: Evaluator) {
    this.#evaluator = evaluator;
  }

  /** Undefined, in a rehearsal, if it takes too long to tell. */
  passes(event: Tuple, filter: Filtered & Residue): boolean | undefined {
    const degree = this.#caseOf(event).judgement.decide(filter);
    if (degree === undefined && this.#isRehearsal) return undefined;
    return (degree ?? filter.degreeOf(attributesIn(event.body))) > 0;
  }

  rehearse(event: Tuple, ask: () => unknown): Promise<void> | undefined {
    const found = this.#caseOf(event);
    this.#isRehearsal = true;
    try {
      ask();
    } finally {
      this.#isRehearsal = false;
    }
    if (!found.judgement.isOpen) return undefined;
    const keep = (): void => this.#costly.set(event.id, found, event.bytes.length);
    keep();
    return (found.settling ??= found.judgement.settle().then(() => {
      found.settling = undefined;
      keep();
    }));
  }

  #caseOf(event: Tuple): Case {
    if (this.#latest?.event === event) return this.#latest;
    const known = this.#costly.get(event.id);
    // A publisher could give another body the same id.
    if (known !== undefined && Buffer.compare(known.event.body, event.body) === 0) return known;
    return (this.#latest = { event, judgement: new Judgement(this.#evaluator, event.body) });
  }
}

/**
 * `some(sequence, condition)`. The condition sees one item and nothing around it, so each `some` looks at an item at most
 * once however they nest, and the work is at most the size of the conditions times the number of items.
 */
import { isStruct, itemsOf, lookUp, type Attributes } from './attributes.js';
import { asPredicate, type Expression } from './build.js';
import type { Lexer } from './lexer.js';
import { MAX_QUANTIFIED_ITEMS, MAX_QUANTIFIED_TERMS, Mistake, type Predicate, walk } from './syntax.js';

type Decide = (attributes: Attributes) => boolean | undefined;

/** Reads the `some`s of one filter, and keeps count of their size. */
export class SomeReader {
  #terms = 0;

  /** The tokens stand after the opening parenthesis. */
  read(tokens: Lexer, readExpression: () => Expression): Predicate {
    const start = tokens.offset;
    const subject = readExpression();
    if (subject.kind !== 'name' || !tokens.take(',')) {
      throw new Mistake(start, 'some takes the name of a sequence and a condition. Write some(items, qty > 2).');
    }
    const { offset } = tokens;
    const condition = asPredicate(readExpression(), offset);
    walk(condition, (node) => {
      if (node.kind === 'graded')
        throw new Mistake(offset, `some() is true or false, so it cannot hold ${node.test}(). Use < and > in it.`);
      this.#terms += node.kind === 'text' ? node.patterns.length : 1;
    });
    if (this.#terms > MAX_QUANTIFIED_TERMS) {
      const problem = `the conditions of some() have more than ${MAX_QUANTIFIED_TERMS} terms`;
      throw new Mistake(offset, `${problem}. Split the filter into several subscriptions.`);
    }
    return { kind: 'some', subject, condition };
  }
}

/** Evaluation is synchronous, so these tell a nested `some` when a new event has begun. */
let nesting = 0;
let round = 0;
/** Some item of this round went unseen, so no `some` around it may claim that there is none. */
let isCutShort = false;

/** False unless the condition is true of an item. Undefined only where the allowance of items ran out first. */
export function compileSome(name: string, condition: Decide): Decide {
  let [ownRound, allowance] = [0, 0];
  return (attributes) => {
    const items = itemsOf(lookUp(attributes, name));
    if (items === undefined) return false;
    if (nesting++ === 0) [round, isCutShort] = [round + 1, false];
    if (ownRound !== round) [ownRound, allowance] = [round, MAX_QUANTIFIED_ITEMS];
    try {
      for (const item of items) {
        if (allowance-- <= 0) {
          isCutShort = true;
          break;
        }
        if (condition(isStruct(item) ? item : { it: item }) === true) return true;
      }
      return isCutShort ? undefined : false;
    } finally {
      nesting--;
    }
  };
}

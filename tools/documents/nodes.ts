// The one shape that XML and JSON are both read into.
import { invalid } from '../../shared/base/errors.js';
import { MAX_DOCUMENT_DEPTH, MAX_FLATTENED_LENGTH, MAX_NODES } from './limits.js';

/** An element or an attribute. */
export interface DocumentNode {
  /** Without a prefix. */
  readonly name: string;
  readonly uri?: string | undefined;
  /** XPath's string-value: all the text inside it. */
  readonly text: string;
  readonly number: number;
  /** For hand-written filters. Only a node without children has one. */
  readonly value: string | number | bigint | boolean | undefined;
  readonly attributes: readonly DocumentNode[];
  readonly children: readonly DocumentNode[];
  /** Its own runs of text. */
  readonly texts: readonly string[];
}

/** Stops the reading of one document as soon as it passes a limit. */
export class Allowance {
  #nodes = 0;
  #length = 0;

  constructor(readonly file: string) {}

  enter(depth: number): void {
    if (depth > MAX_DOCUMENT_DEPTH) this.refuse(`is nested more than ${MAX_DOCUMENT_DEPTH} deep`);
  }

  /** Counts a node, and the characters that it adds. */
  addNode(length: number): void {
    if (++this.#nodes > MAX_NODES) this.refuse(`has more than ${MAX_NODES} elements, attributes and texts`);
    this.addText(length);
  }

  addText(length: number): void {
    if ((this.#length += length) > MAX_FLATTENED_LENGTH)
      this.refuse(`has more than ${MAX_FLATTENED_LENGTH} characters once flattened`);
  }

  refuse(problem: string): never {
    throw invalid(`${this.file} ${problem}. Publish its parts as separate documents.`);
  }
}

// JSON as it was written. `JSON.parse` would round big integers, and keep only the last of two equal names.
import { printParseErrorCode, stripComments, visit } from 'jsonc-parser';
import { invalid, quote } from '../../base/errors.js';
import { MAX_DEPTH } from '../values/format.js';

/** A map takes three levels of JSON, and a record and a tag one more each. */
const DEEPEST = 3 * MAX_DEPTH + 4;
const QUOTING_HINT = ' If the shell removes or keeps quotes, put the JSON in a file and give @FILE.';

export class JsonNumber {
  constructor(readonly text: string) {}

  /** An integer that a double would round is a `long long` if it fits one. */
  get closest(): number | bigint {
    const { text } = this;
    if (!/^-?\d{16,19}$/.test(text) || Number.isSafeInteger(Number(text))) return Number(text);
    const integer = BigInt(text);
    return BigInt.asIntN(64, integer) === integer ? integer : Number(text);
  }
}

export type Json = null | boolean | string | JsonNumber | Json[] | Map<string, Json>;

/** Whether it has nothing but spaces and comments. */
export function isBlank(text: string): boolean {
  const trimmed = text.trim();
  return trimmed === '' || (trimmed.startsWith('/') && stripComments(trimmed).trim() === '');
}

/** Comments and trailing commas are allowed. Without `file`, the text comes from the command line. */
export function parseJson(text: string, file?: string, firstLine = 1): Json {
  const top: Json[] = [];
  const open: (Json[] | Map<string, Json>)[] = [top];
  let name = '';
  function refuse(problem: string, line: number, column: number, hint = ''): never {
    if (file === undefined) throw invalid(`Bad JSON at column ${column + 1}: ${problem}.${hint}`);
    throw invalid(`${file}:${firstLine + line}:${column + 1}: Bad JSON: ${problem}.`);
  }
  function add(value: Json): void {
    const parent = open.at(-1);
    if (parent instanceof Map) parent.set(name, value);
    else parent?.push(value);
  }
  function begin(value: Json[] | Map<string, Json>, line: number, column: number): void {
    add(value);
    if (open.push(value) > DEEPEST) refuse(`values are nested more than ${MAX_DEPTH} deep`, line, column);
  }
  visit(
    text,
    {
      onObjectBegin: (_offset, _length, line, column) => begin(new Map(), line, column),
      onArrayBegin: (_offset, _length, line, column) => begin([], line, column),
      onObjectEnd: () => void open.pop(),
      onArrayEnd: () => void open.pop(),
      onObjectProperty(property, _offset, _length, line, column) {
        const parent = open.at(-1);
        if (parent instanceof Map && parent.has(property)) refuse(`${quote(property)} is given twice`, line, column);
        name = property;
      },
      onLiteralValue(value: string | number | boolean | null, offset, length) {
        add(typeof value === 'number' ? new JsonNumber(text.slice(offset, offset + length)) : value);
      },
      onError(code, offset, length, line, column) {
        if (isBlank(text)) refuse('there is nothing in it. Give an object, like {"n": 3}', line, column);
        const token = text.slice(offset, offset + length);
        if (token === 'NaN' || token === 'Infinity') refuse(`write ${token} as {"$double": "${token}"}`, line, column);
        const problem = printParseErrorCode(code)
          .replace(/(?<=.)[A-Z]/g, ' $&')
          .toLowerCase();
        const found = length === 0 ? 'the end' : quote(token);
        refuse(`${problem} at ${found}`, line, column, QUOTING_HINT);
      },
    },
    { allowTrailingComma: true },
  );
  return top[0] ?? null;
}

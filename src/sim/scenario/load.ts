import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, type Document } from 'yaml';
import { EsperantoError, messageOf, quote, systemCodeOf } from '../../platform/errors.js';
import { decodeText } from '../../platform/text-file.js';
import type { Plan } from '../plan.js';
import { expandScenario } from './expand.js';
import { SCENARIO_LIMITS as LIMITS } from './limits.js';
import { Mistake, scenarioSchema, type KeyPath, type Scenario } from './schema.js';

const READ_FAILURES = new Map([
  ['ENOENT', 'there is no such file'],
  ['EISDIR', 'it is a folder'],
  ['EACCES', 'permission is denied'],
]);
const SYNTAX_ADVICE = new Map([
  ['TAB_AS_INDENT', 'A tab is used to indent. Use spaces.'],
  ['DUPLICATE_KEY', 'This key is given twice. Keep one.'],
  ['MULTIPLE_DOCS', 'A second YAML document starts here. Keep one scenario in a file.'],
]);

/** Reads a scenario file into a plan. `seed` overrides the file's. */
export async function loadScenario(file: string, seed?: number): Promise<Plan> {
  const bytes = await buffer(createReadStream(file, { end: LIMITS.fileBytes })).catch((cause: unknown) => {
    const why = READ_FAILURES.get(systemCodeOf(cause) ?? '') ?? messageOf(cause);
    throw invalid(`Cannot read the scenario ${file}: ${why}. Give the path of a YAML file.`);
  });
  if (bytes.length > LIMITS.fileBytes) {
    throw invalid(`${file} is over ${LIMITS.fileBytes} bytes. Describe similar devices once, with count.`);
  }
  return parseScenario(decodeText(bytes), file, seed);
}

/** `file` names the text in errors. */
export function parseScenario(text: string, file: string, seed?: number): Plan {
  const lineCounter = new LineCounter();
  const errorAt = (offset: number, message: string): EsperantoError =>
    invalid(`${file}:${Math.max(1, lineCounter.linePos(offset).line)}: ${message}`);
  // No-break spaces come with text copied from a web page, and mean nothing else in a scenario.
  const plain = text.replaceAll('\u00a0', ' ');
  const document = parseDocument(plain, {
    lineCounter,
    schema: 'failsafe',
    merge: true,
    prettyErrors: false,
    logLevel: 'error',
  });
  const [syntax] = document.errors;
  if (syntax !== undefined) {
    const advice = `This is not valid YAML: ${syntax.message}. Check the indentation, brackets and quotes.`;
    throw errorAt(syntax.pos[0], SYNTAX_ADVICE.get(syntax.code) ?? advice);
  }
  try {
    const scenario = validate(contentsOf(document));
    return expandScenario({ ...scenario, seed: seed ?? scenario.seed });
  } catch (thrown) {
    if (!(thrown instanceof Mistake)) throw thrown;
    throw errorAt(offsetOf(document, thrown.path), `${nameOf(thrown.path)} ${thrown.message}`);
  }
}

function invalid(message: string): EsperantoError {
  return new EsperantoError('invalid_argument', message.replace(/\p{Cc}+/gu, ' '));
}

function contentsOf(document: Document): unknown {
  try {
    return document.toJS();
  } catch (thrown) {
    throw new Mistake([], `cannot be read: ${messageOf(thrown)}. Check its anchors and aliases.`);
  }
}

function validate(contents: unknown): Scenario {
  const { data, error } = scenarioSchema.safeParse(contents);
  if (error === undefined) return data;
  // A misspelt key also makes the right one missing, and is the better thing to hear about.
  const unknown = error.issues.find((issue) => issue.code === 'unrecognized_keys');
  if (unknown !== undefined) throw new Mistake([...unknown.path, ...unknown.keys.slice(0, 1)], unknown.message);
  const [first] = error.issues;
  throw new Mistake(first?.path ?? [], first?.message ?? 'is not valid.');
}

function nameOf(path: KeyPath): string {
  const parts = path.map((key) => {
    if (typeof key === 'number') return `[${key}]`;
    return /^[\w-]{1,40}$/.test(String(key)) ? `.${String(key)}` : `.${quote(String(key))}`;
  });
  return parts.join('').slice(1) || 'The scenario';
}

/** Where the key is written, or else the nearest thing that should hold it. */
function offsetOf(document: Document, path: KeyPath): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const key of path) {
    if (isAlias(node)) node = node.resolve(document);
    // A list of one may be written without its brackets.
    if (typeof key === 'number' && !isSeq(node)) continue;
    const pair = isMap(node) ? node.items.find((item) => isScalar(item.key) && item.key.value === key) : undefined;
    const marker = isSeq(node) ? node.get(key, true) : pair?.key;
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
    node = pair === undefined ? marker : pair.value;
  }
  return offset;
}

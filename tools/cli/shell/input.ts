// Where a tool's input comes from: the command line, a file or stdin.
import { createReadStream } from 'node:fs';
import { addAbortSignal } from 'node:stream';
import { EsperantoError, invalid, messageOf, systemCodeOf } from '../../../shared/base/errors.js';
import { decodeChunks, decodeText } from '../../../shared/node/files.js';
import { isBlank, type Json, parseJson } from '../../../shared/protocol/json/json-text.js';
import type { Run } from './run.js';

const MIB = 1024 * 1024;
/** Room for the largest tuple, in base64 or as a long list of numbers. */
const MOST_JSON_BYTES = 128 * MIB;
const FILE_PROBLEMS = new Map([
  ['ENOENT', 'there is no such file'],
  ['EISDIR', 'it is a folder'],
]);

/** `path` may be `-`. */
export function nameOf(path: string): string {
  return path === '-' ? 'stdin' : path;
}

async function* chunksOf({ terminal, inputSignal }: Run, path: string): AsyncGenerator<Buffer> {
  try {
    for await (const chunk of addAbortSignal(inputSignal, path === '-' ? terminal.stdin : createReadStream(path))) {
      if (Buffer.isBuffer(chunk)) yield chunk;
    }
  } catch (thrown) {
    throw invalid(
      `Cannot read ${nameOf(path)}: ${FILE_PROBLEMS.get(systemCodeOf(thrown) ?? '') ?? messageOf(thrown)}.`,
    );
  }
}

function tooLarge(what: string, mostBytes: number): EsperantoError {
  return new EsperantoError('out_of_range', `${what} is larger than ${mostBytes / MIB} MiB. Split it.`);
}

export async function readBytes(run: Run, path: string, mostBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of chunksOf(run, path)) {
    if ((size += chunk.length) > mostBytes) throw tooLarge(nameOf(path), mostBytes);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function pathIn(argument: string): string | undefined {
  if (argument === '-') return argument;
  return argument.startsWith('@') ? argument.slice(1) : undefined;
}

/** An argument that is JSON, `@FILE` or `-`. Left out, it is `{}`. */
export async function readJson(run: Run, argument = '{}'): Promise<Json> {
  const path = pathIn(argument);
  const text = path === undefined ? argument : decodeText(await readBytes(run, path, MOST_JSON_BYTES), nameOf(path));
  if (/^\s*</.test(text))
    throw invalid('This is XML, where JSON belongs. "publish --xml" and "space import" take XML.');
  return parseJson(text, path === undefined ? undefined : nameOf(path));
}

/** The same with one value a line, each given as soon as it has arrived. */
export async function* readJsonLines(run: Run, argument: string): AsyncGenerator<{ json: Json; where: string }> {
  const path = pathIn(argument);
  const file = path === undefined ? 'input' : nameOf(path);
  let line = 0;
  for await (const block of path === undefined ? [argument] : wholeLinesOf(run, path)) {
    for (const text of block.replace(/\n$/, '').split('\n')) {
      line++;
      const where = `${file}:${line}`;
      if (/^\s*[[{]\s*$/.test(text))
        throw invalid(`${where}: This JSON goes on in the next line. Give each record one line, as "jq -c" does.`);
      if (!isBlank(text)) yield { json: parseJson(text, file, line), where };
    }
  }
}

async function* wholeLinesOf(run: Run, path: string): AsyncGenerator<string> {
  let held = '';
  for await (const text of decodeChunks(chunksOf(run, path), nameOf(path))) {
    const end = text.lastIndexOf('\n') + 1;
    if (end > 0) {
      yield held + text.slice(0, end);
      held = '';
    }
    held += text.slice(end);
    if (held.length > MOST_JSON_BYTES) throw tooLarge(`A line of ${nameOf(path)}`, MOST_JSON_BYTES);
  }
  yield held;
}

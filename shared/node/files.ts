import { closeSync, fsyncSync, openSync, readFileSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { TextDecoder } from 'node:util';
import { type EsperantoError, invalid } from '../base/errors.js';

// Text is UTF-8, or the UTF-16 that its byte-order mark names. Nothing is guessed, since a wrong guess changes values.

const MARK_BYTES = 2;

type Decoder = Pick<TextDecoder, 'encoding'> & { decode(bytes?: Uint8Array, options?: { stream: boolean }): string };

function encodingOf([first, second]: Uint8Array): string {
  if (first === 0xff && second === 0xfe) return 'utf-16le';
  return first === 0xfe && second === 0xff ? 'utf-16be' : 'utf-8';
}

function strictDecoderFor(head: Uint8Array): Decoder {
  return new TextDecoder(encodingOf(head), { fatal: true });
}

function decodeWith(decoder: Decoder, bytes: Uint8Array, file: string, stream = false): string {
  const refusal = (detail = ''): EsperantoError =>
    invalid(`${file} is not ${decoder.encoding.toUpperCase()} text. Save it as UTF-8${detail}.`);
  let text: string;
  try {
    text = decoder.decode(bytes, { stream });
  } catch {
    throw refusal();
  }
  // None of our formats has a NUL, and but for its NULs, UTF-16 without a mark can pass for UTF-8.
  if (text.includes('\0')) throw refusal(', without NUL characters');
  return text;
}

/** The text without a byte-order mark, and with `\n` at the end of every line. */
export function plainText(text: string): string {
  return withLineFeeds(text.replace(/^\uFEFF/, ''));
}

function withLineFeeds(text: string): string {
  return text.replace(/\r\n?/g, '\n');
}

/** Every line ends in `\n` afterwards. `file` names the text if it is refused. */
export function decodeText(bytes: Uint8Array, file: string, decoder = strictDecoderFor(bytes)): string {
  return withLineFeeds(decodeWith(decoder, bytes, file));
}

/** As `decodeText`, a piece at a time. */
export async function* decodeChunks(chunks: AsyncIterable<Uint8Array>, file: string): AsyncGenerator<string> {
  let decoder: Decoder | undefined;
  let head: Uint8Array = new Uint8Array();
  let last = '';
  for await (const chunk of chunks) {
    const bytes = decoder ? chunk : (head = Buffer.concat([head, chunk]));
    if (!decoder && bytes.length < MARK_BYTES) continue;
    const text = decodeWith((decoder ??= strictDecoderFor(bytes)), bytes, file, true);
    yield withLineFeeds(last === '\r' ? text.replace(/^\n/, '') : text);
    last = text.at(-1) ?? last;
  }
  yield decoder ? decodeWith(decoder, new Uint8Array(), file) : decodeText(head, file);
}

/** For text in which a stray byte may do no harm. Each becomes U+FFFD. */
export function decodeLoosely(bytes: Uint8Array): string {
  return withLineFeeds(new TextDecoder(encodingOf(bytes)).decode(bytes));
}

/** Also the stamp of a folder, and of a device or a pipe, which a read could wait on for ever. */
export const NO_FILE = '';

/** Changes whenever the file is written, replaced, or given other permissions. */
export function stampOf(path: string): string {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats?.isFile() ? [stats.ino, stats.size, stats.mode, stats.mtimeMs, stats.ctimeMs].join() : NO_FILE;
  } catch {
    return NO_FILE;
  }
}

/** A new name is durable only once its folder is. Windows cannot open a folder. */
export function syncFolder(folder: string): void {
  if (process.platform === 'win32') return;
  const descriptor = openSync(folder, 'r');
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** A file of this package. The package finds itself by name, because its modules run from folders of several depths. */
export function packagePath(path: string): string {
  return join(dirname(createRequire(import.meta.url).resolve('esperanto-broker/package.json')), path);
}

let version: string | undefined;

/** Read from package.json, so that the version is written in one place. */
export function packageVersion(): string {
  return (version ??= readVersion());
}

function readVersion(): string {
  const manifest: unknown = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'));
  return typeof manifest === 'object' && manifest !== null && 'version' in manifest
    ? String(manifest.version)
    : 'unknown';
}

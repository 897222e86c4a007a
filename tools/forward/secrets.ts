import { resolve } from 'node:path';
import { invalid, messageOf } from '../../shared/base/errors.js';

/** Hiding a shorter text would garble every message, and give it away by the gaps. */
const SHORTEST_HIDDEN = 4;

export interface SecretSources {
  /** Where relative paths start. */
  readonly folder: string;
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly readFile: (path: string) => string;
}

/** Reads a configuration's secrets, and keeps them out of messages. */
export class Secrets {
  readonly #known = new Set<string>();

  constructor(private readonly sources: SecretSources) {}

  /** Takes the text itself, `{ env: NAME }` or `{ file: PATH }`. Errors continue a sentence about the key. */
  read(input: unknown): string {
    const secret = this.#find(input).trim();
    if (secret === '') throw invalid('is empty. Give it a value.');
    if (secret.length >= SHORTEST_HIDDEN) this.#known.add(secret);
    return secret;
  }

  /** A server's answer may repeat what it was sent. */
  hideIn(text: string): string {
    return [...this.#known].reduce((shown, secret) => shown.replaceAll(secret, '[secret]'), text);
  }

  #find(input: unknown): string {
    if (typeof input === 'string') return input;
    const { folder, env, readFile } = this.sources;
    const entries: [string, unknown][] = Object.entries(input ?? {});
    const [kind, name] = (entries.length === 1 ? entries[0] : undefined) ?? [];
    if (kind === 'env' && typeof name === 'string') {
      const value = Object.hasOwn(env, name.trim()) ? env[name.trim()] : undefined;
      if (value !== undefined) return value;
      // What does not look like a variable's name may be the secret, put there by mistake.
      const shown = /^[A-Z_][A-Z\d_]*$/.test(name.trim()) ? `the variable ${name.trim()}, which` : 'a variable that';
      throw invalid(`names ${shown} is not set. Set it, or give { file: PATH }.`);
    }
    if (kind === 'file' && typeof name === 'string') {
      try {
        return readFile(resolve(folder, name.trim()));
      } catch (thrown) {
        throw invalid(`names a file. ${messageOf(thrown)}`);
      }
    }
    const fault = input === undefined ? 'is missing' : 'is not text';
    throw invalid(`${fault}. Give it in quotes, or as { env: NAME } or { file: PATH }.`);
  }
}

import { createHash, timingSafeEqual } from 'node:crypto';
import { invalid } from '../../shared/base/errors.js';

const TOKEN = /^[!-~]{16,1024}$/;

const digestOf = (text: string): Buffer => createHash('sha256').update(text).digest();

/** The secret that opens the agent's TCP addresses. Only its hash is kept, so nothing can print it. */
export class Token {
  readonly #digest: Buffer;

  constructor(text: string) {
    if (!TOKEN.test(text))
      throw invalid(
        'The token must be 16 to 1024 ASCII characters, without spaces. Make one with "openssl rand -hex 32".',
      );
    this.#digest = digestOf(text);
  }

  /** By which a program knows the agent. Whoever sits on that program's port learns nothing that opens the agent. */
  get proof(): string {
    return this.#digest.toString('hex');
  }

  /** Hashes have one length, so the time taken tells nothing of the token's. */
  admits(authorization: unknown): boolean {
    const [, given] = (typeof authorization === 'string' ? /^Bearer +(\S+)$/i.exec(authorization) : null) ?? [];
    return given !== undefined && timingSafeEqual(digestOf(given), this.#digest);
  }
}

import { isAbsolute, resolve } from 'node:path';
import { type Endpoint, formatEndpoint, tryParseEndpoint } from '../../shared/base/endpoint.js';
import { invalid, quote } from '../../shared/base/errors.js';

/** Node cuts a longer path short without a word, and would use another file. */
const LONGEST_PATH_BYTES = process.platform === 'linux' ? 107 : 103;

/** Where the agent or a program listens. */
export type LocalAddress = { readonly path: string } | Endpoint;

interface Leeway {
  /** For a program, whose working directory the agent does not know, a path must be absolute. */
  readonly relative?: boolean;
  readonly anyPort?: boolean;
}

/** Reads `unix:PATH`, `unix:///PATH` or `HOST:PORT`, as gRPC spells them. */
export function parseLocalAddress(text: string, what: string, { relative, anyPort }: Leeway = {}): LocalAddress {
  const refuse = (remedy: string): Error => invalid(`${what} is ${quote(text)}. ${remedy}`);
  const [, given] = /^unix:(?:\/\/(?=\/))?([^\0]+)$/.exec(text.trim()) ?? [];
  if (given === undefined) {
    const endpoint = tryParseEndpoint(text, { anyPort });
    if (endpoint !== undefined) return endpoint;
    throw refuse('Write it like unix:/run/robot/agent.sock or 127.0.0.1:50051.');
  }
  if (process.platform === 'win32') throw refuse('Node has no Unix sockets on Windows. Give HOST:PORT.');
  if (relative !== true && !isAbsolute(given)) throw refuse('Give an absolute path.');
  // The agent never changes its directory, so a relative path can stand in for an absolute one that is too long.
  const path = [resolve(given), given].find((form) => Buffer.byteLength(form) <= LONGEST_PATH_BYTES);
  if (path === undefined) throw refuse(`A socket's path may have ${LONGEST_PATH_BYTES} bytes. Choose a shorter one.`);
  return { path };
}

export function formatLocalAddress(address: LocalAddress): string {
  return 'path' in address ? `unix:${address.path}` : formatEndpoint(address);
}

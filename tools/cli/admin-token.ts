import { lookup } from 'node:dns/promises';
import { readFile, stat } from 'node:fs/promises';
import { formatEndpoint, isLoopback } from '../../shared/base/endpoint.js';
import { addressInOwnToken, LONGEST_OWN_TOKEN } from '../../shared/node/own-token.js';

export interface Access {
  readonly url: string;
  readonly token: string | undefined;
}

/**
 * Reads the token that the mediator at `url` has made for itself, from the file that it names. Whoever answers at a port
 * can name any file, so the token is taken only if it was made for that address, and is then sent to no other.
 */
export async function findOwnToken(url: string, file: string): Promise<Access | undefined> {
  const { hostname, port } = new URL(url);
  const hosts = await lookup(hostname.replace(/^\[|\]$/g, ''), { all: true }).catch(() => []);
  // On Windows, opening a path can itself reach another machine.
  if (!hosts.some(({ address }) => isLoopback(address)) || /^[\\/]{2}/.test(file)) return undefined;
  const token = await readSmallFile(file).catch(() => '');
  const admin = addressInOwnToken(token);
  if (admin?.port !== Number(port || 80) || !hosts.some(({ address }) => address === admin.host)) return undefined;
  return { url: `http://${formatEndpoint(admin)}`, token };
}

async function readSmallFile(file: string): Promise<string> {
  const stats = await stat(file);
  return stats.isFile() && stats.size <= LONGEST_OWN_TOKEN ? (await readFile(file, 'utf8')).trim() : '';
}

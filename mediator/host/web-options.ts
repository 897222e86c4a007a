// The settings that concern browsers and reverse proxies.
import { BlockList, isIP } from 'node:net';
import { hostOf, isThisMachine, parseUrlEndpoint } from '../../shared/base/endpoint.js';
import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import { LONGEST_ORIGIN, MOST_ORIGINS } from '../sessions/entrances.js';
import { LONGEST_CONSOLE_URL, readConsoleUrl } from '../features/inspect/console-url.js';
import type { MediatorOptions } from './settings.js';

const NETWORK = /^([^/]+)(?:\/(\d{1,3}))?$/;

export interface WebSettings {
  readonly url: string | undefined;
  readonly consoleUrl: string | undefined;
  readonly origins: readonly string[];
  readonly proxies: BlockList;
}

export function settleWeb(options: MediatorOptions, anyAddress: boolean): WebSettings {
  const { advertiseUrl, allowOrigin = [], trustProxy = [] } = options;
  const requireRealm = (what: string, text: string): void => {
    if (anyAddress || isThisMachine(hostOf(new URL(text)))) return;
    throw new EsperantoError(
      'permission_denied',
      `${what} is ${quote(text)}, which is not on this machine. Without credentials a mediator authenticates ` +
        'nobody, so it serves this machine only. Pass --credentials FILE, from "esperanto realm issue"; ' +
        'or use --insecure on a network where you trust everyone.',
    );
  };
  const url = advertiseUrl === undefined ? undefined : parseUrlEndpoint(advertiseUrl, 'advertiseUrl').url;
  if (url !== undefined) requireRealm('advertiseUrl', url);
  const origins = [...new Set([allowOrigin].flat().map(checkOrigin))];
  if (origins.length > MOST_ORIGINS) throw invalid(`allowOrigin has ${origins.length}. Give at most ${MOST_ORIGINS}.`);
  for (const origin of origins) requireRealm('allowOrigin', origin);
  const proxies = new BlockList();
  for (const text of [trustProxy].flat()) addNetwork(proxies, text);
  const consoleUrl = readConsoleUrl(options.consoleUrl);
  if (options.consoleUrl !== undefined && consoleUrl === undefined) {
    throw invalid(
      `consoleUrl must be an https:// or http:// URL of up to ${LONGEST_CONSOLE_URL} characters, with no user or query, ` +
        'like https://ops.example/north/.',
    );
  }
  return { url, consoleUrl, origins, proxies };
}

/** As a browser would write it. `URL.origin` knows no scheme of an app, such as `capacitor:`. */
function checkOrigin(text: unknown): string {
  const url = typeof text === 'string' && URL.canParse(text) ? new URL(text) : undefined;
  const origin = `${url?.protocol}//${url?.host}`;
  if (url === undefined || !/^[^*]+$/.test(url.host) || /^wss?:/.test(origin) || origin.length > LONGEST_ORIGIN) {
    throw invalid(
      `allowOrigin is ${quote(text)}, which is not the origin of a page. ` +
        'Name each one in full, like https://fleet.example or http://localhost:5173.',
    );
  }
  if (url.href.replace(/\/$/, '') === origin) return origin;
  throw invalid(`allowOrigin is ${quote(text)}, but browsers tell only a page's scheme, host and port. Give ${origin}`);
}

function addNetwork(proxies: BlockList, text: unknown): void {
  const [, address = '', prefix] = (typeof text === 'string' ? NETWORK.exec(text.trim()) : null) ?? [];
  const [family, bits] = isIP(address) === 6 ? (['ipv6', 128] as const) : (['ipv4', 32] as const);
  if (isIP(address) === 0 || Number(prefix ?? bits) > bits)
    throw invalid(`trustProxy is ${quote(text)}. Give an IP address or a network, like 127.0.0.1 or 10.0.0.0/24.`);
  proxies.addSubnet(address, Number(prefix ?? bits), family);
}

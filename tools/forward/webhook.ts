// A CloudEvent in structured mode, signed as Standard Webhooks says.
import { createHmac } from 'node:crypto';
import http, { type IncomingMessage, type OutgoingHttpHeaders } from 'node:http';
import https from 'node:https';
import type { PublishedEvent } from '../../device/api/events/publish-subscribe.js';
import { messageOf, quote, systemCodeOf } from '../../shared/base/errors.js';
import { toJson } from '../../shared/protocol/json/json-form.js';
import { type Attempt, Failure, type Target } from './target.js';
import { isFixed, render } from './template.js';
import type { UrlTemplate, WebhookSettings } from './webhook-settings.js';

const DEFAULT_TYPE = ['esperanto.event'];
/** Of the URL, and of each header. Common servers take no longer line. */
const LONGEST_LINE = 8_000;
const BUSY = [429, 502, 503, 504];
const ABOUT_THE_EVENT = [400, 413, 414, 415, 422, 431];
const NO_SUCH_URL = [404, 410];

export class Webhook implements Target {
  readonly #settings: WebhookSettings;
  readonly #client: typeof http | typeof https;
  readonly #agent: http.Agent;

  constructor(settings: WebhookSettings) {
    this.#settings = settings;
    this.#client = settings.url.origin.startsWith('https:') ? https : http;
    this.#agent = new this.#client.Agent({ keepAlive: true });
  }

  prepare(event: PublishedEvent, key: string): Attempt {
    const { url, type = DEFAULT_TYPE, headers: templates = {} } = this.#settings;
    const address = urlFor(url, event);
    const given = Object.entries(templates).map(([name, value]) => [name, render(value, event, escapeHeader)] as const);
    if (address.href.length > LONGEST_LINE || given.some(([, value]) => value.length > LONGEST_LINE))
      throw new Failure('rejected', `The URL or a header would be longer than ${LONGEST_LINE} characters.`);
    const body = JSON.stringify({
      specversion: '1.0',
      id: event.id,
      source: `/devices/${encodeURI(event.from)}`,
      type: render(type, event, escapeHeader) || DEFAULT_TYPE[0],
      // CloudEvents has no type for fractions.
      degree: event.degree < 1 ? String(event.degree) : undefined,
      datacontenttype: 'application/json',
      data: toJson(event.attributes),
    });
    const headers = {
      ...Object.fromEntries(given),
      'content-type': 'application/cloudevents+json; charset=utf-8',
      'idempotency-key': `"${key}"`,
    };
    return async (signal) => {
      const response = await this.#post(address, { ...headers, ...this.#signed(key, body) }, body, signal);
      this.#judge(response);
    };
  }

  close(): void {
    this.#agent.destroy();
  }

  /** Each attempt is signed anew, since receivers refuse an old timestamp. */
  #signed(key: string, body: string): OutgoingHttpHeaders {
    const timestamp = Math.floor(Date.now() / 1000);
    const signatures = this.#settings.secret?.map(
      (secret) => `v1,${createHmac('sha256', secret).update(`${key}.${timestamp}.${body}`).digest('base64')}`,
    );
    return {
      'webhook-id': key,
      'webhook-timestamp': timestamp,
      ...(signatures && { 'webhook-signature': signatures.join(' ') }),
    };
  }

  #post(url: URL, headers: OutgoingHttpHeaders, body: string, signal: AbortSignal): Promise<IncomingMessage> {
    return new Promise((resolve, reject) => {
      const request = this.#client.request(url, { method: 'POST', headers, agent: this.#agent, signal });
      let isConnected = false;
      let response: IncomingMessage | undefined;
      let cause = 'the connection closed';
      request.on('socket', (socket) => {
        if (!socket.connecting) isConnected = true;
        else socket.once(this.#client === https ? 'secureConnect' : 'connect', () => (isConnected = true));
      });
      // The body says nothing that counts, and is read only so that the connection can be used again.
      request.on('response', (answer) => (response = answer.on('error', () => {}).resume()));
      request.on('error', (error) => {
        cause = signal.aborted ? messageOf(signal.reason) : error.message || (systemCodeOf(error) ?? cause);
      });
      request.on('close', () => {
        if (response !== undefined) resolve(response);
        else reject(new Failure(isConnected ? 'failed' : 'unavailable', `No answer from the webhook: ${cause}.`));
      });
      request.end(body);
    });
  }

  #judge({ statusCode: status = 0, headers }: IncomingMessage): void {
    if (status >= 200 && status < 300) return;
    const hint =
      status >= 300 && status < 400 ? " Redirects are not followed: put the final address in the route's url." : '';
    const { segments, query } = this.#settings.url;
    const isEventsUrl = ![...segments, ...query].every(isFixed);
    const isFinal = ABOUT_THE_EVENT.includes(status) || (isEventsUrl && NO_SUCH_URL.includes(status));
    const kind = isFinal ? 'rejected' : BUSY.includes(status) ? 'unavailable' : 'failed';
    throw new Failure(kind, `The webhook answered ${status}.${hint}`, retryAfterMs(headers['retry-after']));
  }
}

function urlFor({ origin, segments, query }: UrlTemplate, event: PublishedEvent): URL {
  const path = segments.map((segment) => {
    const text = render(segment, event, encodeURIComponent);
    // Escaping does not help these: URL parsers take "%2E%2E" for ".." too, and servers merge slashes.
    if (isFixed(segment) || !/^(?:\.|%2e){0,2}$/i.test(text)) return text;
    throw new Failure('rejected', `A segment of the URL's path would be ${quote(text)}, which leads to another path.`);
  });
  return new URL([origin + path.join('/'), ...query.map((part) => render(part, event, encodeURIComponent))].join('?'));
}

/** Leaves visible ASCII, but for what parts a header's value into items, parameters and quoted strings. */
function escapeHeader(text: string): string {
  return text.replace(/[^!-~]|[%",;\\]/gu, encodeURIComponent);
}

/** The header holds seconds or a date. */
function retryAfterMs(header = ''): number {
  return (/^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now()) || 0;
}

// A broker's message as an event's attributes.
import type { Params, Value } from '../../../shared/protocol/values/params.js';
import { messageOf, quote } from '../../../shared/base/errors.js';
import { paramsFromForeignJson } from '../../../shared/protocol/json/json-form.js';
import { parseJson } from '../../../shared/protocol/json/json-text.js';
import { Failure } from '../failure.js';
import type { FromMqttSettings } from './settings.js';
import { attributesIn } from './topics.js';

/** That of a tuple. */
const LARGEST_PAYLOAD_BYTES = 16 * 1024 * 1024;

export function attributesOf(topic: string, payload: Buffer, settings: FromMqttSettings): Params {
  const { numbers = [], format = 'json' } = settings;
  const levels = attributesIn(topic, settings.topic);
  if (levels === undefined)
    throw new Failure('rejected', "The broker's session still has an earlier topic. Give the route a new clientId.");
  const named = Array.from(levels, ([name, text]): [string, Value] => [
    name,
    numbers.includes(name) ? numberOf(text) : text,
  ]);
  // A broker's access rules vouch for the topic, so a payload must not overrule it.
  return { ...contentOf(payload, format), ...Object.fromEntries(named) };
}

function numberOf(level: string): number {
  if (/^-?\d+(?:\.\d+)?$/.test(level) && Number.isSafeInteger(Math.trunc(Number(level)))) return Number(level);
  throw new Failure('rejected', `The topic's level ${quote(level)} is not a number that a double holds.`);
}

function contentOf(payload: Buffer, format: FromMqttSettings['format']): Params {
  if (payload.length > LARGEST_PAYLOAD_BYTES) throw new Failure('rejected', 'The payload is larger than 16 MiB.');
  if (payload.length === 0) return {};
  if (format === 'bytes') return { value: payload };
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(payload);
    if (format === 'text') return { value: text };
    const json = parseJson(text, 'payload');
    return paramsFromForeignJson(json instanceof Map ? json : new Map([['value', json]]));
  } catch (thrown) {
    throw new Failure('rejected', `The payload is not ${format}, so set the route's format. ${messageOf(thrown)}`);
  }
}

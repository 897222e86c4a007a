import { type Field, list, mapping, oneOf, wholeTime } from '../../../shared/node/yaml-fields.js';
import {
  checked,
  flag,
  loginFields,
  LONGEST_LEASE_MS,
  type Server,
  server,
  template,
  text,
  textOf,
} from '../fields.js';
import type { Secrets } from '../secrets.js';
import type { Template } from '../template.js';
import { parseTopicPattern, parseTopicTemplate, type TopicPattern } from './topics.js';

export interface BrokerSettings {
  readonly broker: Server;
  readonly user?: string;
  readonly password?: string;
  readonly clientId?: string;
  readonly retain?: boolean;
}

export interface ToMqttSettings extends BrokerSettings {
  readonly topic: Template;
  readonly payload?: Template;
}

export interface FromMqttSettings extends BrokerSettings {
  readonly topic: TopicPattern;
  readonly format?: 'json' | 'text' | 'bytes';
  readonly numbers?: readonly string[];
  readonly eventLease?: number;
}

const MOST_NUMBERS = 64;
const COMMON = {
  broker: server('mqtt', { plain: 1883, secure: 8883 }),
  clientId: text.optional(),
  retain: flag.optional(),
};

export function toMqttField(secrets: Secrets): Field<ToMqttSettings> {
  return mapping({
    ...COMMON,
    ...loginFields(secrets),
    topic: checked((input) => parseTopicTemplate(textOf(input))),
    payload: template.optional(),
  });
}

export function fromMqttField(secrets: Secrets): Field<FromMqttSettings> {
  return mapping({
    ...COMMON,
    ...loginFields(secrets),
    topic: checked((input) => parseTopicPattern(textOf(input))),
    format: oneOf('json', 'text', 'bytes').optional(),
    numbers: list(text, 0, MOST_NUMBERS).optional(),
    eventLease: wholeTime(1, LONGEST_LEASE_MS).optional(),
  }).refine(({ topic, numbers = [] }) => numbers.every((wanted) => topic.levels.some(({ name }) => name === wanted)), {
    path: ['numbers'],
    error: 'names something that is not a level of the topic. List only names that the topic has in braces.',
  });
}

// Topic levels to attributes, and back.
import type { PublishedEvent } from '../../../device/api/events/publish-subscribe.js';
import { invalid } from '../../../shared/base/errors.js';
import { Failure } from '../target.js';
import { parseTemplate, render, type Template } from '../template.js';

const LONGEST_TOPIC_BYTES = 65_535;
/** What MQTT gives a meaning to or forbids, and a "%" that would be read back as an escape. */
const SPECIAL = /^\$|[/+#\p{Cc}\p{Noncharacter_Code_Point}]|%(?=[\dA-F]{2})/gu;
const FORBIDDEN = /[+#\p{Cc}\p{Noncharacter_Code_Point}]/u;
const CAPTURE = /^\{\s*([^{}|$\s][^{}|]*?)(\.\.\.)?\s*\}$/;

export interface TopicPattern {
  /** What the broker is asked for. */
  readonly filter: string;
  /** Each is a text, "+" or "#", and has the name of the attribute that it fills, if any. */
  readonly levels: readonly { readonly level: string; readonly name?: string }[];
}

function escapeLevel(text: string): string {
  return text.replace(SPECIAL, encodeURIComponent);
}

/** A level that `escapeLevel` would not have written, such as "50%", stands for itself. */
function unescapeLevel(level: string): string {
  try {
    const text = level.replace(/(?:%[\dA-F]{2})+/g, decodeURIComponent);
    return escapeLevel(text) === level ? text : level;
  } catch {
    return level;
  }
}

export function parseTopicTemplate(text: string): Template {
  const template = parseTemplate(text);
  if (!template.some((part) => typeof part === 'string' && FORBIDDEN.test(part))) return template;
  throw invalid('has a wildcard or a control character. Write a topic to publish to, like sensors/{unit}/temp.');
}

export function topicFor(template: Template, event: PublishedEvent): string {
  const topic = render(template, event, escapeLevel);
  if (topic !== '' && Buffer.byteLength(topic) <= LONGEST_TOPIC_BYTES) return topic;
  throw new Failure('rejected', `The topic would be empty, or longer than ${LONGEST_TOPIC_BYTES} bytes.`);
}

export function parseTopicPattern(text: string): TopicPattern {
  if (text.startsWith('$share/'))
    throw invalid('is a shared subscription, which keeps no order. Give the topic alone.');
  const levels = text.split('/').map((level) => {
    const [, name, rest] = CAPTURE.exec(level) ?? [];
    if (name !== undefined) return { level: rest === undefined ? '+' : '#', name };
    if (level === '+' || level === '#' || !(FORBIDDEN.test(level) || /[{}]/.test(level))) return { level };
    throw invalid('has a level that is not plain text, +, #, {name} or {name...}. Write it like sensors/{unit}/#.');
  });
  if (levels.slice(0, -1).some(({ level }) => level === '#'))
    throw invalid('has # or {name...} before its last level. Use + or {name} there.');
  const names = levels.flatMap(({ name }) => name ?? []);
  if (new Set(names).size < names.length) throw invalid('names an attribute twice. Write + for one of the levels.');
  return { filter: levels.map(({ level }) => level).join('/'), levels };
}

/** Undefined if the topic does not fit the pattern. */
export function attributesIn(topic: string, { levels }: TopicPattern): Map<string, string> | undefined {
  const given = topic.split('/');
  const attributes = new Map<string, string>();
  for (const [index, { level, name }] of levels.entries()) {
    const text = level === '#' ? given.slice(index).join('/') : given[index];
    if (text === undefined || !(level === '#' || level === '+' || level === text)) return undefined;
    if (name !== undefined) attributes.set(name, level === '#' ? text : unescapeLevel(text));
  }
  return given.length === levels.length || levels.at(-1)?.level === '#' ? attributes : undefined;
}

import { dirname, resolve } from 'node:path';
import { z } from 'zod';
import { EVERY_OTHER } from '../../mediator/links/filter-table.js';
import { DEFAULT_LIMITS, LEAST_LIMITS } from '../../mediator/contracts.js';
import { DIRECTIONS, faultOfLinkFilter, type LinkTable } from '../../mediator/host/feature-exports.js';
import type { Setting } from '../../mediator/host/settings.js';
import { parseDuration } from '../../shared/base/duration.js';
import { formatEndpoint, parseEndpoint } from '../../shared/base/endpoint.js';
import { isCredentialsText } from '../../shared/protocol/identity/credentials-text.js';
import { describe, list, mapping, oneOf, scalar, type Field } from '../../shared/node/yaml-fields.js';
import { parseYaml } from '../../shared/node/yaml-file.js';
import { isName } from '../../shared/protocol/address.js';
import { MEDIATOR_SETTINGS, readSettingFile, readSwitch, splitList, type MediatorSettings } from './settings.js';

const MOST_ADDRESSES = 1_024;
const WHOLE_NUMBER = /^(?:\d+|\d{1,3}(?:_\d{3})+)$/;
const SIZE = /^(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b$/i;

/** Reads a mediator's configuration. Its paths come back absolute. */
export function readConfigFile(file: string): MediatorSettings {
  const settings = MEDIATOR_SETTINGS.map(
    ([name, { kind }]) => [name, fieldOf(kind, dirname(file)).optional()] as const,
  );
  const limits = Object.keys(DEFAULT_LIMITS).map((name) => [name, limitField(name).optional()] as const);
  const schema = mayBeEmpty(
    mapping(
      {
        ...Object.fromEntries(settings),
        links: linksField().optional(),
        limits: mayBeEmpty(mapping(Object.fromEntries(limits))).optional(),
      },
      new Map([
        ...DIRECTIONS.map(
          (key) => [key, `Filters go under links, as in links: { south: { ${key}: 'level > 2' } }.`] as const,
        ),
        ...limits.map(([key]) => [key, `Limits go under limits, as in limits: { ${key}: 1000 }.`] as const),
      ]),
    ),
  );
  const noun = 'configuration';
  return parseYaml(readSettingFile(file, noun), { file, noun, schema }, (contents) => contents);
}

/** As it is when all its lines are comments. */
function mayBeEmpty<T>(field: Field<T>): Field<T> {
  return z.preprocess((input) => input || {}, field);
}

function fieldOf(kind: Setting['kind'], folder: string): Field<unknown> {
  switch (kind) {
    case 'text':
      return scalar('a value, or leave the key out', (text) => text || undefined);
    case 'path':
      return scalar('a path, or leave the key out', (text) => (text ? resolve(folder, text) : undefined));
    case 'credentials':
      return scalar("a path or the file's text, or leave the key out", (text) =>
        isCredentialsText(text) ? text : text ? resolve(folder, text) : undefined,
      );
    case 'switch':
      return scalar('true or false', readSwitch);
    case 'address':
      return address({ anyPort: true });
    case 'addresses':
      return oneOrMore(address({ anyPort: false }));
    case 'texts':
      return oneOrMore(scalar('a value', (text) => text || undefined));
    default:
      return oneOf(...kind);
  }
}

function oneOrMore(item: Field<string>): Field<unknown> {
  return z.preprocess((input) => (typeof input === 'string' ? splitList(input) : input), list(item, 0, MOST_ADDRESSES));
}

function address(ports: { anyPort: boolean }): Field<string> {
  return scalar('HOST:PORT, like 10.0.0.1:7400 or "[::1]:7400"', (text) =>
    unlessRefused(() => formatEndpoint(parseEndpoint(text, 'address', ports))),
  );
}

function linksField(): Field<LinkTable> {
  const filter = z.unknown().transform((written, context) => {
    // YAML has `False` and `FALSE` too, which the filter language would take for names.
    const input = typeof written === 'string' && /^(?:true|false)$/i.test(written) ? written.toLowerCase() : written;
    const fault =
      typeof input === 'string' ? faultOfLinkFilter(input) : `${describe(input)}. Give a filter, in single quotes.`;
    if (fault !== undefined) context.addIssue({ code: 'custom', message: fault });
    return String(input).trim();
  });
  const neighbour = z.string().refine((name) => name === EVERY_OTHER || isName(name));
  const error = ({ code, input }: { code: string; input?: unknown }): string =>
    code === 'invalid_key'
      ? "is not a domain's name. Give one neighbour, or '*' for all others."
      : `${describe(input)}. Give a mapping from neighbours to their export and import filters.`;
  return mayBeEmpty(z.record(neighbour, mapping({ export: filter.optional(), import: filter.optional() }), { error }));
}

/** A limit's name ends in its unit. */
function limitField(name: string): Field<number> {
  const floors: Partial<Record<string, number>> = LEAST_LIMITS;
  const least = floors[name] ?? 1;
  const [wanted, readWithUnit] = name.endsWith('Bytes')
    ? [`a size of ${least}B or more, like 64KiB or 1GiB`, readSize]
    : name.endsWith('Ms')
      ? [`a time of ${least}ms or more, like 30s or 7d`, readTime]
      : [`a whole number of ${least} or more, like 50000`, () => undefined];
  return scalar(wanted, (text) => {
    if (/^(?:infinity|\.inf)$/i.test(text)) return Infinity;
    const value = WHOLE_NUMBER.test(text) ? Number(text.replaceAll('_', '')) : readWithUnit(text);
    return value !== undefined && value >= least ? value : undefined;
  });
}

function readSize(text: string): number | undefined {
  const [, amount, prefix, binary] = SIZE.exec(text) ?? [];
  const power = prefix === undefined ? 0 : 'kmgt'.indexOf(prefix.toLowerCase()) + 1;
  return amount === undefined ? undefined : Math.round(Number(amount) * (binary ? 1024 : 1000) ** power);
}

function readTime(text: string): number | undefined {
  return unlessRefused(() => parseDuration(text, 'time'));
}

/** The field words its own refusal, with the key and the line. */
function unlessRefused<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

import { create } from '@bufbuild/protobuf';
import { type Closable, closable } from '../../../shared/base/closable.js';
import { EsperantoError, invalid } from '../../../shared/base/errors.js';
import { checkOptionNames } from '../../../shared/base/spelling.js';
import { canTest, type Filter, parseFilter, parseWithThreshold } from '../../../shared/match/language/filter.js';
import { wantedOf } from '../../../shared/match/language/interest.js';
import { type Interest as InterestPdu, QuenchSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Params } from '../../../shared/protocol/values/params.js';
import { checkHandler } from '../../core/events.js';
import type { DeviceParts } from '../parts.js';
import { checkKeys, KEY_OPTIONS, type KeyOptions } from './event-keys.js';

type Parts = Pick<DeviceParts, 'context' | 'operations' | 'registrations'>;

const MOST_ATTRIBUTES = 256;

/** Open ends are infinite. */
export interface WantedRange {
  readonly min: number;
  readonly max: number;
  readonly minInclusive: boolean;
  readonly maxInclusive: boolean;
}

/** What subscribers in all domains want of some attributes, at one moment. */
export interface Interest {
  /** Whether any subscription mentions one of the attributes, or takes every event. */
  readonly wanted: boolean;
  /** Whether some subscription matches an event with these attributes. */
  wants(attributes: Params): boolean;
  /** The single values of an attribute that subscriptions ask for. */
  values(name: string): (string | number | bigint | boolean)[];
  ranges(name: string): WantedRange[];
  /** Whether some subscription wants more of the attribute than `values` and `ranges` can say. */
  any(name: string): boolean;
}

export interface Quench extends Closable {
  /** The latest. Nothing is wanted until a mediator has said otherwise. */
  readonly interest: Interest;
  close(): Promise<void>;
}

export async function quench(
  parts: Parts,
  attributes: readonly string[],
  handler: (interest: Interest) => unknown,
  options: KeyOptions,
): Promise<Quench> {
  const { context, operations, registrations } = parts;
  if (
    !Array.isArray(attributes) ||
    attributes.length === 0 ||
    attributes.length > MOST_ATTRIBUTES ||
    !attributes.every((name) => typeof name === 'string')
  ) {
    throw invalid(`quench takes 1 to ${MOST_ATTRIBUTES} attribute names in an array, like ['id', 'x', 'y'].`);
  }
  checkHandler(handler, 'quench');
  checkOptionNames(options, KEY_OPTIONS, 'quench');
  operations.checkOpen();
  const request = create(QuenchSchema, {
    id: parts.registrations.newId(),
    attributes: attributes.slice(),
    keys: checkKeys(options, 'producer'),
  });
  const texts = new Set<string>();
  let filters: ReadonlyMap<string, Filter> | undefined;
  let interest = interestOf([]);
  let isClosed = false;

  const hear = ({ fresh, added, removed, more }: InterestPdu): void => {
    if (fresh) texts.clear();
    for (const text of removed) texts.delete(text);
    for (const text of added) texts.add(text);
    const before = filters;
    // Each connection begins with the whole list, which is mostly no news.
    if (more || (before?.size === texts.size && [...texts].every((text) => before.has(text)))) return;
    filters = new Map([...texts].map((text) => [text, before?.get(text) ?? parseOrAssume(text)]));
    const latest = (interest = interestOf([...filters.values()]));
    Promise.resolve()
      .then(() => (isClosed ? undefined : handler(latest)))
      .catch((error: unknown) => context.emit('handlerError', { id: '', from: context.id, method: '', error }));
  };
  const close = (): Promise<void> => {
    isClosed = true;
    return registrations.removeQuench(request.id);
  };
  await registrations.addQuench(request, hear).catch(async (error: unknown) => {
    await close();
    throw error;
  });
  return {
    get interest() {
      return interest;
    },
    ...closable(close),
  };
}

/** A filter that only a newer device understands might want anything. */
function parseOrAssume(text: string): Filter {
  try {
    return parseWithThreshold(text);
  } catch (error) {
    if (error instanceof EsperantoError) return parseFilter('true');
    throw error;
  }
}

function interestOf(filters: readonly Filter[]): Interest {
  const wanted = (name: string): ReturnType<typeof wantedOf>[] => filters.map((filter) => wantedOf(filter, name));
  const mayWantAnything = !filters.every(canTest);
  return {
    wanted: filters.length > 0,
    wants: (attributes) => mayWantAnything || filters.some((filter) => filter.test(attributes)),
    values: (name) => [...new Set(wanted(name).flatMap(({ values }) => values))],
    ranges: (name) => wanted(name).flatMap(({ ranges }) => ranges),
    any: (name) => wanted(name).some(({ any }) => any),
  };
}

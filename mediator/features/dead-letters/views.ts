import { MalformedError } from '../../../shared/base/bytes.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import { Kind } from '../../../shared/protocol/gen/pdu_pb.js';
import type { LetterRecord } from '../../../shared/protocol/gen/letters_pb.js';
import { toJson } from '../../../shared/protocol/json/json-form.js';
import type { Tuple } from '../../../shared/protocol/tuple.js';
import { readParams } from '../../../shared/protocol/values/params.js';
import type { DeadLetterView } from '../../api-views.js';
import { causeOf, isOfOneCopy, type Letter, sharedReasonOf } from '../../queues/dead-letters.js';
import { operationOf } from './filter.js';

/** A letter, as one mediator has told of it. */
export interface Told extends Letter {
  readonly mediator: string;
  readonly consoleUrl: string | null;
  readonly unheard: readonly string[];
}

/** What another mediator may learn of a letter. */
export function forOthers(letter: Letter, domain: string): LetterRecord {
  return { ...letter.record, reason: sharedReasonOf(letter, domain), roles: [], serial: '' };
}

export function viewOf(told: Told): DeadLetterView {
  const { route, seq, record, mediator, consoleUrl } = told;
  const { retry } = record;
  const doubt = doubtOf(told);
  return {
    id: `${route.stream}.${seq}`,
    kind: route.kind === Kind.REQUEST ? 'request' : route.method === '' ? 'write' : 'oneway',
    from: route.from,
    to: route.to,
    method: operationOf(route),
    cause: causeOf(record),
    reason: record.reason,
    mayHaveRun: doubt !== null,
    doubt,
    attempts: record.attempts + Number(record.cause === 'handler_threw'),
    sentAt: record.sentMs > 0 ? timeOf(record.sentMs) : null,
    diedAt: timeOf(record.diedMs),
    state: retry === undefined ? 'dead' : 'retried',
    retry: retry === undefined ? null : { id: retry.id, to: retry.to, at: timeOf(retry.wallMs) },
    retryOf: record.retryOf || null,
    bytes: record.tupleBytes,
    mediator,
    consoleUrl,
    preview: null,
    values: null,
  };
}

/** Null if they cannot be read, which may be why the call died. */
export function valuesOf({ body }: Tuple): unknown {
  try {
    return Object.fromEntries(Object.entries(readParams(body)).map(([name, value]) => [name, toJson(value)]));
  } catch (error) {
    if (error instanceof EsperantoError || error instanceof MalformedError) return null;
    throw error;
  }
}

function doubtOf(told: Told): string | null {
  const { route, record, unheard, mediator } = told;
  const { cause, progress } = record;
  if (progress === 'started' || progress === 'finished' || cause === 'handler_threw' || cause === 'max_attempts')
    return 'Its handler had started, so it may have had part of its effect, or all of it.';
  if (cause === 'purged' && record.mayHaveArrived)
    return 'Its receiver was connected after it was written, so a copy may have reached it before the purge.';
  if (cause === 'purged' && unheard.length > 0) return `Another copy may have run by way of ${unheard.join(', ')}.`;
  if (isOfOneCopy(told) && unheard.length > 0)
    return `Another copy may have run by way of ${unheard.join(', ')}. If that is confirmed, this letter goes.`;
  if (progress === 'sent' && route.to.startsWith('space:'))
    return 'It had been handed on, so somebody may have acted on it.';
  if (progress === 'sent') return 'A copy had been sent on, and no receipt says that it did not run.';
  return record.mayHaveArrived && isOfOneCopy(told)
    ? `It may have been delivered before the mediator of ${mediator} restarted.`
    : null;
}

/** Another mediator may send any number. */
export function timeOf(wallMs: number): string {
  return new Date(wallMs).toJSON() ?? new Date(0).toJSON();
}

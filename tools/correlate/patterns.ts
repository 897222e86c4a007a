// Finds a rule's steps among the events of one window.
import { createHash } from 'node:crypto';
import { lookUp, operandOf } from '../../shared/match/language/attributes.js';
import { compare } from '../../shared/match/language/operations.js';
import { shortestDecimal } from '../../shared/protocol/values/constructed.js';
import { type Params, Typed } from '../../shared/protocol/values/params.js';
import type { Rule } from './rules.js';

export interface Candidate {
  /** Bit n is set if the event matches step n. */
  readonly steps: number;
}

/** The same for two events whose attributes a filter would call equal. Undefined if one is missing or has no equal. */
export function joinValueOf(attributes: Params, names: readonly string[]): string | undefined {
  const parts = names.map((name) => {
    const found = lookUp(attributes, name);
    const operand = operandOf(found);
    if (operand === undefined || operand.type === 'other') return undefined;
    if (found instanceof Typed && operand.type === 'fixed') {
      const digits = shortestDecimal(String(found.value));
      const isDouble = compare('==', operand, { type: 'double', value: operand.value });
      if (!isDouble || !digits.includes('.')) return `number ${digits}`;
    }
    const { value } = operand;
    if (typeof value === 'object') return `bytes ${Buffer.from(value).toString('base64')}`;
    if (typeof value === 'string' || typeof value === 'boolean') return `${typeof value} ${value}`;
    if (Number.isNaN(value)) return undefined;
    return `number ${Number.isInteger(value) ? BigInt(value) : value}`;
  });
  return parts.includes(undefined) ? undefined : digestOf(parts);
}

export function digestOf(parts: readonly unknown[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest().toString('base64url', 0, 16);
}

export function fits({ steps }: Candidate, step: number): boolean {
  return (steps & (1 << step)) !== 0;
}

/** The events for each step, oldest first, if `events` hold a match. Each fills one place, and later ones are preferred. */
export function findMatch<Event extends Candidate>(rule: Rule, events: readonly Event[]): Event[][] | undefined {
  if (events.length < eventsPerMatch(rule.steps)) return undefined;
  const hasEnough = rule.steps.every(
    ({ count }, step) => events.reduce((sum, event) => sum + Number(fits(event, step)), 0) >= count,
  );
  if (!hasEnough) return undefined;
  return rule.isOrdered ? findSequence(rule, events) : findAll(rule, events);
}

function findSequence<Event extends Candidate>({ steps }: Rule, events: readonly Event[]): Event[][] | undefined {
  const places = steps.map(({ count }) => ({ count, taken: new Array<Event>() }));
  let step = steps.length - 1;
  for (const event of events.toReversed()) {
    const place = places[step];
    if (place !== undefined && fits(event, step) && place.taken.push(event) === place.count) step--;
  }
  return step < 0 ? places.map(({ taken }) => taken.reverse()) : undefined;
}

/** An event that fits several steps may have to make way for one that fits fewer: this is bipartite matching. */
function findAll<Event extends Candidate>({ steps }: Rule, events: readonly Event[]): Event[][] | undefined {
  const places = steps.map(({ count }) => ({ count, taken: new Set<Event>() }));
  const seat = (event: Event, tried: Set<number>): boolean =>
    places.some(({ count, taken }, step) => {
      if (!fits(event, step) || tried.has(step)) return false;
      tried.add(step);
      if (taken.size === count) {
        const moved = [...taken].find((other) => seat(other, tried));
        if (moved === undefined) return false;
        taken.delete(moved);
      }
      taken.add(event);
      return true;
    });
  let missing = eventsPerMatch(steps);
  for (const event of events.toReversed()) {
    if (seat(event, new Set()) && --missing === 0)
      return places.map(({ taken }) => events.filter((one) => taken.has(one)));
  }
  return undefined;
}

/** An event that no match can need any more, because enough like it have come since. */
export function findSuperseded<Event extends Candidate>(rule: Rule, events: readonly Event[]): Event | undefined {
  const isAlike = ({ steps }: Event): boolean => steps === events.at(-1)?.steps;
  const alike = rule.isOrdered
    ? events.slice(events.findLastIndex((event) => !isAlike(event)) + 1)
    : events.filter(isAlike);
  return alike.length > eventsPerMatch(rule.steps) ? alike[0] : undefined;
}

function eventsPerMatch(steps: Rule['steps']): number {
  return steps.reduce((sum, { count }) => sum + count, 0);
}

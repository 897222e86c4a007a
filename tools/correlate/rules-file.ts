import { createHash } from 'node:crypto';
import { z } from 'zod';
import { DAY_MS } from '../../shared/base/duration.js';
import { EsperantoError, quote } from '../../shared/base/errors.js';
import { DEFAULT_LEASE_MS } from '../../shared/base/limits.js';
import { suggest } from '../../shared/base/spelling.js';
import { type Filter, parseFilter } from '../../shared/match/language/filter.js';
import {
  describe,
  type Field,
  list,
  mapping,
  oneOf,
  scalar,
  shortFor,
  wholeTime,
} from '../../shared/node/yaml-fields.js';
import { type KeyPath, Mistake, parseYaml } from '../../shared/node/yaml-file.js';
import { isName } from '../../shared/protocol/address.js';
import { fromJson, reading } from '../../shared/protocol/json/json-form.js';
import { parseJson } from '../../shared/protocol/json/json-text.js';
import type { Value } from '../../shared/protocol/values/params.js';
import { type Condition, PROBE_ATTRIBUTE, type Rule, RULE_LIMITS, type RuleSet, type Step } from './rules.js';

const LONGEST_MS = 30 * DAY_MS;
const JSON_NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[+-]?\d+)?$/i;
const FORMS = ['when', 'sequence', 'all'] as const;

const text = (wanted: string): Field<string> => scalar(wanted, (written) => written || undefined);
const time = wholeTime(100, LONGEST_MS);
const count = scalar(`a whole number from 1 to ${RULE_LIMITS.events}`, (written) =>
  /^[1-9]\d*$/.test(written) && Number(written) <= RULE_LIMITS.events ? Number(written) : undefined,
);
const when = text('a filter, like action == "opened"');
const attribute = scalar("an attribute's name, or several in brackets, like [site, door]", (written) =>
  /^[^,]+$/.test(written) ? written : undefined,
);
const join = list(attribute, 1, RULE_LIMITS.join).optional();
const stepName = scalar('a name of letters, digits, "_" and "-"', (written) =>
  /^[\p{L}\p{M}\p{N}_-]{1,128}$/u.test(written) ? written : undefined,
);
const step = shortFor('when', mapping({ name: stepName.optional(), when, count: count.optional(), join }));
const steps = list(step, 1, RULE_LIMITS.steps).optional();

function attributes<T>(value: Field<T>, example: string): Field<Record<string, T>> {
  return z
    .record(z.string(), value, { error: ({ input }) => `${describe(input)}. Give attributes, like ${example}.` })
    .refine(
      (record) => Object.keys(record).length <= RULE_LIMITS.attributes,
      `is too long. Give at most ${RULE_LIMITS.attributes} attributes.`,
    );
}

const RULE = mapping(
  {
    name: scalar('a name of letters, digits, "_", "." and "-"', (written) => (isName(written) ? written : undefined)),
    when: when.optional(),
    count: count.optional(),
    sequence: steps,
    all: steps,
    absent: shortFor('when', mapping({ when, join })).optional(),
    join,
    within: time.optional(),
    publish: attributes(z.unknown(), '{ alert: warm }'),
    copy: attributes(text('an attribute of a matched event'), '{ food: opened.contents }').optional(),
    lease: time.optional(),
    ifUnsure: oneOf('skip', 'publish').optional(),
  },
  new Map([['window', 'Did you mean "within"?']]),
);
const FILE = mapping({
  grace: time.optional(),
  eventLease: time.optional(),
  subscriptionLease: time.optional(),
  rules: list(RULE, 1, RULE_LIMITS.rules),
});

type WrittenRule = z.output<typeof RULE>;
type WrittenStep = z.output<typeof step> & { readonly path: KeyPath };

/** Throws `invalid_argument` with the file, the line and a remedy. */
export function parseRules(source: string, file: string): RuleSet {
  return parseYaml(source, { file, noun: 'set of rules', schema: FILE }, (contents, typedAt) => {
    const rules = contents.rules.map((written, index) => {
      const path = ['rules', index];
      if (contents.rules.findIndex(({ name }) => name === written.name) < index)
        throw new Mistake([...path, 'name'], `is ${quote(written.name)} again. Give each rule a name of its own.`);
      const constants = Object.entries(written.publish).map(([name, value]): [string, Value] => {
        const at = [...path, 'publish', name];
        checkSummaryName(name, at);
        const json = jsonOf(value, typedAt(at), at);
        return [name, located(at, 'is not valid.', () => reading('Bad value', () => fromJson(parseJson(json))))];
      });
      return { ...patternOf(written, path), constants: Object.fromEntries(constants) };
    });
    const conditions = rules.flatMap(({ steps, absent }) => [...steps, ...(absent ? [absent] : [])]);
    const wanted = new Set(conditions.map(({ filter }) => `(${filter.text})`));
    const filter = [`exists(${PROBE_ATTRIBUTE})`, ...wanted].join(' || ');
    located(['rules'], 'are too much for one subscription. Split the file.', () => parseFilter(filter));
    const { grace = 1_000, eventLease = DEFAULT_LEASE_MS, subscriptionLease = 7 * DAY_MS } = contents;
    return { rules, filter, graceMs: grace, eventLeaseMs: eventLease, subscriptionLeaseMs: subscriptionLease };
  });
}

function patternOf(rule: WrittenRule, path: KeyPath): Omit<Rule, 'constants'> {
  const { name, join = [], lease: leaseMs } = rule;
  const written = stepsOf(rule, path);
  for (const joinName of join) checkSummaryName(joinName, [...path, 'join']);
  const conditionOf = (part: { when: string; join?: string[] | undefined }, at: KeyPath): Condition => {
    if (part.join !== undefined && part.join.length !== join.length) {
      const advice = `The rule's own join names ${join.length}, and this must stand in for them one by one.`;
      throw new Mistake([...at, 'join'], `names ${part.join.length} attribute(s). ${advice}`);
    }
    return { filter: filterAt([...at, 'when'], part.when), join: part.join ?? join };
  };
  const copies = copiesOf(rule, written, path);
  const steps = written.map((part, index): Step => {
    const condition = conditionOf(part, part.path);
    const joined = join.map((joinName, place) => [joinName, condition.join[place] ?? joinName] as const);
    const copy = [
      ...(index === 0 ? joined.filter(([joinName]) => !Object.hasOwn(rule.copy ?? {}, joinName)) : []),
      ...copies.filter(({ step }) => step === index).map(({ to, from }) => [to, from] as const),
    ];
    return { ...condition, count: part.count ?? 1, copy };
  });
  const absent = rule.absent && conditionOf(rule.absent, [...path, 'absent']);

  const events = steps.reduce((sum, part) => sum + part.count, 0);
  if (events > RULE_LIMITS.events)
    throw new Mistake(path, `needs ${events} events for one match. Lower its counts to ${RULE_LIMITS.events} in all.`);
  if (rule.within === undefined && (events > 1 || absent !== undefined))
    throw new Mistake([...path, 'within'], 'is missing. Give the time that a match may take, like 30s or 2h.');
  if (rule.ifUnsure !== undefined && absent === undefined)
    throw new Mistake([...path, 'ifUnsure'], 'is for a rule with "absent". Remove it.');

  const [withinMs, isOrdered] = [rule.within ?? 0, rule.all === undefined];
  const meaning = [
    withinMs,
    isOrdered,
    steps.map((part) => [part.filter.text, part.join, part.count, part.copy.toSorted()]),
    absent && [absent.filter.text, absent.join],
  ];
  const fingerprint = createHash('sha256').update(JSON.stringify(meaning)).digest('base64url');
  const publishesUnsure = rule.ifUnsure === 'publish';
  return { name, fingerprint, steps, isOrdered, absent, withinMs, leaseMs, publishesUnsure };
}

function stepsOf(rule: WrittenRule, path: KeyPath): WrittenStep[] {
  const [form, second] = FORMS.filter((key) => rule[key] !== undefined);
  if (form === undefined)
    throw new Mistake(path, 'has nothing to start a match. Give it one of "when", "sequence" and "all".');
  if (second !== undefined) throw new Mistake([...path, second], `cannot stand beside "${form}". Keep one of them.`);
  if (rule.when !== undefined) return [{ when: rule.when, count: rule.count, path }];
  if (rule.count !== undefined)
    throw new Mistake([...path, 'count'], `goes with "when". Move it into the step of "${form}" that it counts.`);
  return (rule.sequence ?? rule.all ?? []).map((part, index, parts) => {
    const at = [...path, form, index];
    if (part.name !== undefined && parts.findIndex(({ name }) => name === part.name) < index)
      throw new Mistake([...at, 'name'], `is ${quote(part.name)} again. Give each step a name of its own.`);
    return { ...part, path: at };
  });
}

function copiesOf(
  rule: WrittenRule,
  written: readonly WrittenStep[],
  path: KeyPath,
): { step: number; to: string; from: string }[] {
  return Object.entries(rule.copy ?? {}).map(([to, source]) => {
    const at = [...path, 'copy', to];
    checkSummaryName(to, at);
    if (Object.hasOwn(rule.publish, to)) throw new Mistake(at, 'is under "publish" too. Keep one.');
    if (rule.when !== undefined) return { step: 0, to, from: source };
    const [, name, from] = /^([^.]+)\.(.+)$/s.exec(source) ?? [];
    const step = written.findIndex((part) => part.name === name);
    if (from !== undefined && step >= 0) return { step, to, from };
    const names = written.flatMap((part) => part.name ?? []);
    if (names.length === 0) throw new Mistake(at, 'needs a step to copy from. Give that step a "name".');
    if (name !== undefined) throw new Mistake(at, `names no step of this rule. ${suggest(name, names)}`);
    throw new Mistake(at, `is ${quote(source)}. Give a step and an attribute, like ${quote(`${names[0]}.${source}`)}.`);
  });
}

function checkSummaryName(name: string, path: KeyPath): void {
  if (!name.isWellFormed()) throw new Mistake(path, 'holds half of a surrogate pair. Write the whole character.');
  if (name === '' || name.startsWith('$') || name === PROBE_ATTRIBUTE)
    throw new Mistake(path, 'is a reserved name. Choose another, which does not start with "$".');
}

function filterAt(path: KeyPath, written: string): Filter {
  return located(path, 'is not valid.', () => parseFilter(written));
}

function located<Result>(path: KeyPath, problem: string, read: () => Result): Result {
  try {
    return read();
  } catch (thrown) {
    throw thrown instanceof EsperantoError ? new Mistake(path, `${problem} ${thrown.message}`) : thrown;
  }
}

/** A number keeps the digits that were written, and what only YAML takes for one, such as 007, stays text. */
function jsonOf(written: unknown, typed: unknown, path: KeyPath, depth = 0): string {
  if (depth > 32) throw new Mistake(path, 'is nested too deeply. Keep it to 32 levels.');
  const inner = (part: unknown, key: PropertyKey): string =>
    jsonOf(part, Reflect.get(Object(typed), key), path, depth + 1);
  if (Array.isArray(written)) return `[${written.map(inner).join()}]`;
  if (typeof written === 'object' && written !== null) {
    const fields = Object.entries(written).map(([name, part]) => `${JSON.stringify(name)}:${inner(part, name)}`);
    return `{${fields.join()}}`;
  }
  if (typed === null && (written === null || written === ''))
    throw new Mistake(path, 'lacks a value. Give one, or "" for empty text.');
  if (typeof typed !== 'number') return JSON.stringify(typeof typed === 'boolean' || typed === null ? typed : written);
  return typeof written === 'string' && JSON_NUMBER.test(written) ? written : JSON.stringify(written);
}

import { ByteWriter, MalformedError } from '../../base/bytes.js';
import { invalid, quote } from '../../base/errors.js';
import { nearMiss } from '../../base/spelling.js';
import { checkDeviceId, isDeviceId, parseAddress, tryParseAddress } from '../address.js';
import { DELIMITED, MAX_PARAMETERS, tagOf, VARINT } from '../values/format.js';
import { isPlainObject, KIND_NAMES, type KindName, ValueReader } from '../values/codec.js';
import { type Value, writeParams } from '../values/params.js';
import { type Candidate, type Parameter, type Parameters, readParameters } from './candidate.js';

/** The methods of a shared space. Their bodies are `SpaceRequest` and `SpaceAnswer` of idl/pdu.proto. */
export type SpaceOperation = '$read' | '$take' | '$claim' | '$done' | '$release' | '$extend' | '$scan';

export { Candidate } from './candidate.js';

/** A parameter of a template that matches any value of one type. Made by `formal`. */
export class Formal {
  constructor(readonly type: KindName) {}
}

/** Stands in a template for any value of a type. */
export function formal(typeName: KindName): Formal {
  if (KIND_NAMES.includes(typeName)) return new Formal(typeName);
  throw invalid(`${quote(typeName)} is not a type for formal(). Use one of ${KIND_NAMES.join(', ')}.`);
}

/** Describes the tuples that a `read`, `take` or `subscribe` wants. */
export interface Template {
  /** The address that they were written to. */
  to: string;
  /** The id of the device that wrote them. Any, if left out. */
  from?: string;
  /** Their parameters. Any, if left out or empty. */
  params?: Record<string, Value | Formal>;
  /** Whether they may have parameters besides these. */
  open?: boolean;
}

/** A template that has been checked and made ready for matching. */
export interface Pattern {
  readonly to: string;
  readonly from: string | undefined;
  readonly open: boolean;
  /** Both formal and actual. */
  readonly parameters: Parameters;
  /** The actual ones, as a `Params` message. */
  readonly actuals: Uint8Array;
}

const TEMPLATE_PROPERTIES = ['to', 'from', 'params', 'open'];
const TO = tagOf(1, DELIMITED);
const FROM = tagOf(2, DELIMITED);
const ACTUALS = tagOf(3, DELIMITED);
const FORMAL = tagOf(4, DELIMITED);
const OPEN = tagOf(5, VARINT);
const FORMAL_NAME = tagOf(1, DELIMITED);
const FORMAL_TYPE = tagOf(2, DELIMITED);

const scratch = new ByteWriter();

export function compileTemplate(template: unknown): Pattern {
  if (!isPlainObject(template)) throw invalid(`A template is an object like { to, params }, not ${quote(template)}.`);
  // Ignoring a misspelt `params` or `from` would widen the template, and a take would remove others' tuples.
  const stranger = Object.keys(template).find((name) => !TEMPLATE_PROPERTIES.includes(name));
  if (stranger !== undefined) {
    const near = nearMiss(stranger, TEMPLATE_PROPERTIES);
    const remedy = near === undefined ? 'It has to, from, params and open.' : `Did you mean "${near}"?`;
    throw invalid(`A template has no property ${quote(stranger)}. ${remedy}`);
  }
  const { to, from, params = {}, open = false } = template;
  if (typeof to !== 'string') throw invalid(`A template's "to" is ${quote(to)}. Give an address, like space:north.`);
  parseAddress(to);
  if (typeof open !== 'boolean') throw invalid(`A template's "open" is ${quote(open)}, but must be true or false.`);
  return { to, from: from === undefined ? undefined : checkDeviceId(from), open, ...compileParams(params) };
}

function compileParams(params: unknown): Pick<Pattern, 'parameters' | 'actuals'> {
  if (!isPlainObject(params)) throw invalid(`A template's "params" is ${quote(params)}, but must be a plain object.`);
  const entries = Object.entries(params);
  if (entries.length > MAX_PARAMETERS) throw invalid(`A template may have at most ${MAX_PARAMETERS} parameters.`);
  for (const [name, value] of entries) {
    // Leaving it out, as a tuple does, could leave no parameters at all: the template that matches everything.
    if (value === undefined) throw invalid(`Template parameter ${quote(name)} is undefined. Give a value or formal().`);
    if (!name.isWellFormed()) throw invalid(`The name of template parameter ${quote(name)} is not Unicode text.`);
  }
  scratch.discard();
  writeParams(scratch, Object.fromEntries(entries.filter(([, value]) => !(value instanceof Formal))));
  const actuals = new Uint8Array(scratch.finish());
  const parameters = readParameters(actuals);
  for (const [name, value] of entries) {
    if (value instanceof Formal) parameters.set(name, { type: value.type, key: undefined });
  }
  return { parameters, actuals };
}

/** The `Template` message of idl/value.proto. */
export function encodePattern({ to, from, open, parameters, actuals }: Pattern): Uint8Array {
  scratch.discard();
  scratch.byte(TO).string(to);
  if (from !== undefined) scratch.byte(FROM).string(from);
  if (actuals.length > 0) scratch.byte(ACTUALS).bytes(actuals);
  for (const [name, { type, key }] of parameters) {
    if (key !== undefined) continue;
    const begun = scratch.byte(FORMAL).begin();
    scratch.byte(FORMAL_NAME).string(name).byte(FORMAL_TYPE).string(type).end(begun);
  }
  if (open) scratch.byte(OPEN).byte(1);
  return new Uint8Array(scratch.finish());
}

/** Throws `MalformedError` if the bytes are not a template. */
export function decodePattern(bytes: Uint8Array): Pattern {
  const reader = new ValueReader(bytes);
  const formals: [string, Parameter][] = [];
  let to = '';
  let from = '';
  let open = false;
  let actuals = new Uint8Array(0);
  while (!reader.done && formals.length <= MAX_PARAMETERS) {
    const tag = reader.tag();
    if (tag === TO) to = reader.text();
    else if (tag === FROM) from = reader.text();
    else if (tag === ACTUALS) actuals = new Uint8Array(reader.bytes());
    else if (tag === FORMAL) formals.push(decodeFormal(reader.bytes()));
    else if (tag === OPEN) open = reader.varint() !== 0;
    else reader.skip(tag);
  }
  const parameters = readParameters(actuals);
  const count = parameters.size + formals.length;
  if (count > MAX_PARAMETERS) throw new MalformedError(`there are more than ${MAX_PARAMETERS} parameters`);
  for (const [name, parameter] of formals) parameters.set(name, parameter);
  if (parameters.size !== count) throw new MalformedError('a template names a parameter twice');
  if (tryParseAddress(to) === undefined) throw new MalformedError('a template has no valid address');
  if (from !== '' && !isDeviceId(from)) throw new MalformedError("a template's sender is not a device id");
  return { to, from: from === '' ? undefined : from, open, parameters, actuals };
}

function decodeFormal(bytes: Uint8Array): [string, Parameter] {
  const reader = new ValueReader(bytes);
  let name = '';
  let type = '';
  while (!reader.done) {
    const tag = reader.tag();
    if (tag === FORMAL_NAME) name = reader.text();
    else if (tag === FORMAL_TYPE) type = reader.text();
    else reader.skip(tag);
  }
  return [name, { type, key: undefined }];
}

/** Bytes are a sequence too, so `formal('sequence')` matches them. */
export function familyOf(type: string): string {
  return type === 'sequence<octet>' ? 'sequence' : type;
}

/** The four rules: the same receiver; the same sender, if one is named; the same schema, or none; the same values. */
export function matches(pattern: Pattern, candidate: Candidate): boolean {
  if (pattern.to !== candidate.to) return false;
  if (pattern.from !== undefined && pattern.from !== candidate.from) return false;
  if (pattern.parameters.size === 0) return true;
  if (!pattern.open && pattern.parameters.size !== candidate.parameters.size) return false;
  for (const [name, { type, key }] of pattern.parameters) {
    const found = candidate.parameters.get(name);
    if (found === undefined) return false;
    if (key === undefined ? type !== found.type && type !== familyOf(found.type) : key !== found.key) return false;
  }
  return true;
}

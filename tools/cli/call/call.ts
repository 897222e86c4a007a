import { descriptorOf, Raised } from '../../../compiler/descriptor.js';
import { inputsOf, type Method, type Model, scopedName } from '../../../compiler/model.js';
import { checkRetain } from '../../../device/api/call-options.js';
import { clearRetained, createServerStub } from '../../../device/api/calls.js';
import type { FleetOptions } from '../../../device/api/fleet.js';
import type { RollCall } from '../../../device/api/roll-call.js';
import { type Rollout, RolloutError, type RolloutProgress } from '../../../device/core/rollout.js';
import { encodeBody } from '../../../shared/protocol/values/codec.js';
import { EsperantoError, invalid, messageOf, quote } from '../../../shared/base/errors.js';
import { suggest } from '../../../shared/base/spelling.js';
import { isName, isService, parseAddress } from '../../../shared/protocol/address.js';
import { reading, toJson } from '../../../shared/protocol/json/json-form.js';
import { isCallable } from '../../../shared/protocol/values/wire.js';
import { readModel } from '../read-model.js';
import { metadataOf, timeOf, writeOptions } from '../shell/flags.js';
import { readJson } from '../shell/input.js';
import { EXIT, type Run } from '../shell/run.js';
import { counted, printable } from '../terminal.js';
import { argumentsFromJson } from './arguments.js';

const PROGRESS_CHARACTERS = 68;

/** Finds a method by its name, with as much of its interface's scoped name before it as tells it from others. */
export function findMethod({ declarations }: Model, written: string, file: string): Method {
  const offers = declarations
    .filter((declaration) => declaration.kind === 'interface')
    .flatMap((owner) =>
      owner.methods.map((method) => ({ owner, method, name: `${scopedName(owner)}.${method.name}` })),
    );
  if (offers.length === 0) throw invalid(`${file} declares no interface with a method.`);
  const wanted = written.replaceAll('::', '.').replace(/^\./, '');
  const exact = offers.filter(({ name }) => name === wanted);
  const found = exact.length > 0 ? exact : offers.filter(({ name }) => name.endsWith(`.${wanted}`));
  const [first] = found;
  if (first === undefined) {
    const names = offers.map(({ name }) => name.split('.').slice(-wanted.split('.').length).join('.'));
    throw invalid(`${file} has no method ${quote(written)}. ${suggest(wanted, [...new Set(names)])}`);
  }
  // An inherited method is one and the same, through whichever interface it is named.
  if (found.some(({ method }) => method !== first.method))
    throw invalid(
      `Several interfaces have ${quote(written)}. Write one of ${found.map(({ name }) => name).join(', ')}.`,
    );
  if (found.some(({ owner }) => owner.unusable === undefined)) return first.method;
  throw invalid(`${first.name} cannot be called, because ${first.owner.name} is ${first.owner.unusable}.`);
}

export interface CallRequest {
  readonly file: string;
  readonly address: string;
  readonly method: string;
  readonly input: string | undefined;
}

export async function call(run: Run, request: CallRequest): Promise<void> {
  const method = loadMethod(run, request);
  const { name, kind } = method;
  const descriptor = descriptorOf(method);
  const isForFleet = kind === 'notify' || (kind === 'oneway' && request.address.startsWith('group:'));
  const fleetOptions = fleetOptionsOf(run, method, isForFleet, request);
  const { clear } = run.flags;
  const args = clear === undefined ? await argumentsOf(run, method, request) : {};
  // Mistakes are named without waiting for a mediator.
  if (clear === undefined) encodeBody((writer) => descriptor.methods.get(name)?.writeArguments(writer, args));
  const options = { ...optionsOf(run, method), ...affinityOf(run, request.address), ...fleetOptions };
  const source = kind === 'notify' || kind === 'solres' ? await sourceOf(run, request.address, method) : undefined;
  if (source === undefined && !isCallable(request.address)) {
    throw invalid(
      `${quote(request.address)} is no peer, group or service. Write it like hub@north/dispatch, group:pickers or service:dispatch.`,
    );
  }

  try {
    const { device, parts } = await run.connect();
    // Serving the peer would draw the calls that wait for the real server.
    const stub =
      source === undefined ? device.stub(descriptor, request.address) : createServerStub(parts, descriptor, source);
    run.hasActed = true;
    const { timeout, signal, priority } = writeOptions(run);
    const outcome: unknown = await (clear === undefined
      ? stub[name]?.(args, options)
      : clearRetained(stub[name], clear, { timeout, signal, priority }));
    run.endProgress();
    if (isRollout(outcome, isForFleet)) return await showRollout(run, outcome);
    if (isRollCall(outcome, method)) return await showAnswers(run, outcome);
    const value = toJson(outcome);
    await run.print({ ok: true, value }, value === undefined ? undefined : () => JSON.stringify(value));
  } catch (thrown) {
    run.endProgress();
    if (thrown instanceof Raised || thrown instanceof EsperantoError) await run.print(failureRecord(thrown));
    if (thrown instanceof RolloutError) noteRollout(run, thrown);
    if (!(thrown instanceof Raised)) throw thrown;
    run.note(`${name} ${describeFailure(thrown)}`);
    run.exitCode = EXIT.raised;
  }
}

function loadMethod(run: Run, { file, method }: CallRequest): Method {
  const failure = `Nothing was called, because ${file} does not compile.`;
  return findMethod(readModel([file], run.flags, failure, run.terminal.stderr), method, file);
}

async function argumentsOf(run: Run, method: Method, { input }: CallRequest): Promise<unknown> {
  const json = await readJson(run, input);
  const subject = `Bad arguments for ${scopedName(method.declaredIn)}.${method.name}`;
  return reading(subject, () => argumentsFromJson(json, inputsOf(method)));
}

function fleetOptionsOf(run: Run, { kind }: Method, isForFleet: boolean, { input }: CallRequest): FleetOptions {
  const { retain, clear, until } = run.flags;
  const flag = retain !== undefined ? '--retain' : clear !== undefined ? '--clear' : undefined;
  if (flag !== undefined && !isForFleet)
    throw invalid(`${flag} is for a notify method, or a oneway method of a group like group:vans. Leave it out.`);
  if (
    flag !== undefined &&
    kind === 'notify' &&
    run.settings.id === undefined &&
    run.settings.credentials === undefined
  )
    throw invalid(`A retained notification belongs to its server. Give ${flag} that device's --id or --credentials.`);
  if (clear !== undefined && input !== undefined) throw invalid('--clear makes no call. Leave out the arguments.');
  if (!isForFleet) return {};
  checkRetain(retain ?? clear);
  const onProgress = ({ done, failed, missing }: RolloutProgress): void =>
    run.progress(`${done.length} done, ${failed.length} failed, ${missing.length} to answer…`);
  return { retain, onProgress: until === 'consumed' ? onProgress : undefined };
}

function isRollout(outcome: unknown, isForFleet: boolean): outcome is Rollout {
  return isForFleet && outcome !== undefined;
}

async function showRollout(run: Run, rollout: Rollout): Promise<void> {
  const { done, failed } = rollout;
  await run.print({ ok: failed.length === 0, done, failed });
  noteRollout(run, rollout);
  if (failed.length > 0) run.exitCode = EXIT.failed;
}

function noteRollout(run: Run, { done, failed }: Rollout): void {
  for (const { device, message } of failed) run.note(`${device} failed: ${message}`);
  run.note(`${done.length} done, ${failed.length} failed.`);
}

function optionsOf(run: Run, { name, kind }: Method): object {
  const { flags, signal } = run;
  if (kind === 'oneway' || kind === 'notify') return writeOptions(run);
  const forWrites = (['until', 'replace'] as const).find((flag) => flags[flag] !== undefined);
  if (forWrites !== undefined)
    throw invalid(`${name} is ${kind}, which waits for an answer. Leave out --${forWrites}.`);
  return {
    timeout: timeOf(flags.timeout, '--timeout'),
    lease: timeOf(flags.lease, '--lease'),
    priority: flags.priority,
    signal,
    metadata: metadataOf(flags.metadata),
    onProgress: kind === 'reqres' ? (value: unknown) => run.report(`Progress: ${shortened(value)}`) : undefined,
  };
}

function affinityOf({ flags: { affinity, spread } }: Run, address: string): { affinity?: string | null } {
  if (affinity === undefined && !spread) return {};
  if (isService(address)) return { affinity: affinity ?? null };
  throw invalid(`--${spread ? 'spread' : 'affinity'} is for a call to a service, like service:dispatch. Leave it out.`);
}

/** A line that a terminal has to break could not be replaced by the next. */
function shortened(value: unknown): string {
  const characters = [...printable(JSON.stringify(toJson(value)) ?? '')];
  return characters.length > PROGRESS_CHARACTERS
    ? `${characters.slice(0, PROGRESS_CHARACTERS - 1).join('')}…`
    : characters.join('');
}

/** The peer to speak as. Taking a device's id ends its absent process, so the address alone is not enough for that. */
async function sourceOf({ settings }: Run, written: string, { name, kind }: Method): Promise<string> {
  if (isName(written)) return written;
  const address = parseAddress(written);
  const why = `${name} is ${kind}, which a server sends to its listeners`;
  if (address.kind !== 'device' || address.peer === '')
    throw invalid(`${why}. Give that server's address, like hub@north/dispatch, or only a peer's name.`);
  let { id } = settings;
  if (typeof settings.credentials === 'string') {
    const { openCredentials } = await import('../../../shared/node/identity/credentials.js');
    id = openCredentials(settings.credentials)().identity.name;
  }
  if (id === address.device) return address.peer;
  const proof = settings.credentials === undefined ? `add --id ${address.device}` : 'give its --credentials';
  throw invalid(
    `${why}. To stand in for ${address.device} while it is stopped, ${proof}. ` +
      `To reach only those who listen to every server, give "${address.peer}" as the address.`,
  );
}

function isRollCall(outcome: unknown, { kind }: Method): outcome is RollCall<unknown> {
  return kind === 'solres' && outcome !== undefined;
}

async function showAnswers(run: Run, rollCall: RollCall<unknown>): Promise<void> {
  const errors: Error[] = [];
  let answered = 0;
  for await (const answer of rollCall) {
    const { from } = answer;
    answered++;
    if (answer.ok) {
      const value = toJson(answer.value);
      await run.print({ from, ok: true, value }, () => `${from} ${JSON.stringify(value) ?? 'answered'}`);
    } else {
      errors.push(answer.error);
      await run.print({ from, ...failureRecord(answer.error) }, () => `${from} ${describeFailure(answer.error)}`);
    }
  }
  const { complete, missing, unreachableDomains } = rollCall.summary;
  await run.print({ summary: { answered, complete, missing, unreachableDomains } });
  const listed = (label: string, names: readonly string[]): string =>
    names.length > 0 ? ` ${label}: ${names.join(', ')}.` : '';
  const gaps = listed('No answer from', missing) + listed('Unreachable domains', unreachableDomains);
  run.note(complete && answered === 0 ? 'Nobody is listening.' : `${counted(answered, 'answer')}.${gaps}`);
  if (!complete) run.exitCode = EXIT.timedOut;
  else if (answered === 0) run.exitCode = EXIT.noMatch;
  else if (errors.length > 0)
    run.exitCode = errors.every((error) => error instanceof Raised) ? EXIT.raised : EXIT.failed;
}

function failureRecord(error: Error): object {
  if (error instanceof Raised) {
    const { exception, fields } = Raised.open(error);
    return { ok: false, exception, fields: toJson(fields) };
  }
  const { code, mayHaveRun } = error instanceof EsperantoError ? error : { code: 'unknown', mayHaveRun: true };
  const record = { ok: false, error: { code, message: error.message, mayHaveRun } };
  if (!(error instanceof RolloutError)) return record;
  const { done, failed, missing, unreachableDomains } = error;
  return { ...record, done, failed, missing, unreachableDomains };
}

function describeFailure(error: Error): string {
  if (!(error instanceof Raised)) return `failed: ${messageOf(error)}`;
  const { exception, fields } = Raised.open(error);
  return `raised ${exception} ${JSON.stringify(toJson(fields))}`;
}

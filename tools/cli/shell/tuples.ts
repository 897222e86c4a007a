import type { TupleSpace } from '../../../device/api/space/tuple-space.js';
import type { SearchOptions, SpaceTuple } from '../../../device/api/space/tuple-types.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import { parseAddress } from '../../../shared/protocol/address.js';
import { compileTemplate, type Template } from '../../../shared/protocol/templates/template.js';
import { templateFromJson, toJson } from '../../../shared/protocol/json/json-form.js';
import { shownMetadata, timeOf } from './flags.js';
import { readJson } from './input.js';
import { EXIT, type Run } from './run.js';
import { sendInput } from './send.js';

export async function write(run: Run, to: string, input: string): Promise<void> {
  parseAddress(to);
  await sendInput(run, input, (device, { params }, options) => device.space.write({ to, params }, options));
}

export async function read(run: Run, to: string, input: string | undefined): Promise<void> {
  const { space, template, options } = await prepare(run, to, input);
  await show(run, template, await space.read(template, options));
}

export async function take(run: Run, to: string, input: string | undefined): Promise<void> {
  const { space, template, options } = await prepare(run, to, input);
  if (parseAddress(to).kind !== 'space') {
    if (await show(run, template, await space.take(template, options))) return;
    throw new EsperantoError('data_loss', 'The tuple was taken, but stdout was closed before it could be printed.');
  }
  // A claim, so that Ctrl-C or a closed pipe cannot remove a tuple that nobody has seen.
  const claim = await space.claim(template, options);
  run.hasActed = true;
  if (await show(run, template, claim?.tuple)) return claim?.done();
  await claim?.release();
  throw new EsperantoError('cancelled', `Nothing reads stdout, so the tuple stays in ${to}.`);
}

export async function readTemplate(run: Run, to: string, input: string | undefined): Promise<Template> {
  const { from, open } = run.flags;
  const template = { to, from, open, params: templateFromJson(await readJson(run, input)) };
  compileTemplate(template);
  return template;
}

export function recordOf({ id, from, to, params, metadata }: SpaceTuple): object {
  return { id, from, to, params: toJson(params), metadata: shownMetadata(metadata) };
}

async function prepare(
  run: Run,
  to: string,
  input: string | undefined,
): Promise<{ space: TupleSpace; template: Template; options: SearchOptions }> {
  const options = { timeout: timeOf(run.flags.timeout, '--timeout'), signal: run.signal };
  const template = await readTemplate(run, to, input);
  return { space: (await run.connect()).device.space, template, options };
}

/** Resolves to false if a tuple could not be printed. */
async function show(run: Run, { to, params = {}, open }: Template, tuple: SpaceTuple | undefined): Promise<boolean> {
  if (tuple !== undefined) return run.print(recordOf(tuple), () => JSON.stringify(toJson(tuple.params)));
  const hint = open || Object.keys(params).length === 0 ? '' : ' Add --open to admit further parameters.';
  run.note(`No tuple in ${to} matches.${hint}`);
  run.exitCode = EXIT.noMatch;
  return true;
}

import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { EsperantoError, messageOf, systemCodeOf } from '../../../shared/base/errors.js';
import { decodeText } from '../../../shared/node/files.js';
import { parseYaml } from '../../../shared/node/yaml-file.js';
import type { Plan } from '../plan.js';
import { expandScenario } from './expand.js';
import { SCENARIO_LIMITS as LIMITS } from './limits.js';
import { scenarioSchema } from './schema.js';

const READ_FAILURES = new Map([
  ['ENOENT', 'there is no such file'],
  ['EISDIR', 'it is a folder'],
  ['EACCES', 'permission is denied'],
]);

/** Reads a scenario file into a plan. `seed` overrides the file's. */
export async function loadScenario(file: string, seed?: number): Promise<Plan> {
  const bytes = await buffer(createReadStream(file, { end: LIMITS.fileBytes })).catch((cause: unknown) => {
    const why = READ_FAILURES.get(systemCodeOf(cause) ?? '') ?? messageOf(cause);
    throw invalid(`Cannot read the scenario ${file}: ${why}. Give the path of a YAML file.`);
  });
  if (bytes.length > LIMITS.fileBytes) {
    throw invalid(`${file} is over ${LIMITS.fileBytes} bytes. Describe similar devices once, with count.`);
  }
  return parseScenario(decodeText(bytes, file), file, seed);
}

/** `file` names the text in errors. */
export function parseScenario(text: string, file: string, seed?: number): Plan {
  return parseYaml(text, { file, noun: 'scenario', schema: scenarioSchema }, (scenario, typedAt) =>
    expandScenario({ ...scenario, seed: seed ?? scenario.seed }, { file, typedAt }),
  );
}

function invalid(message: string): EsperantoError {
  return new EsperantoError('invalid_argument', message.replace(/\p{Cc}+/gu, ' '));
}

import { EsperantoError, messageOf, systemCodeOf } from '../base/errors.js';

const ADDON = 'better-sqlite3';

/** Says how to get an optional dependency whose import failed. Any other error is returned as it is. */
export function explainMissingPackage(thrown: unknown): unknown {
  if (systemCodeOf(thrown) !== 'ERR_MODULE_NOT_FOUND') return thrown;
  // Node gives the name only in the message.
  const [, name] = /^Cannot find package '([^']+)'/.exec(messageOf(thrown)) ?? [];
  if (name === undefined) return thrown;
  const compiling = ' npm also leaves it out if it cannot be compiled, which takes Python, make and a C++ compiler.';
  return new EsperantoError(
    'failed_precondition',
    `This needs the package ${name}, which a small install leaves out. Run "npm install --include=optional" where ` +
      `esperanto-broker is installed.${name === ADDON ? compiling : ''}`,
    { cause: thrown },
  );
}

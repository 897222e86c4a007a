import { EsperantoError, messageOf } from '../../../shared/base/errors.js';
import type { Ending } from '../check/trace.js';

export function endingOf(thrown: unknown): Ending {
  const message = messageOf(thrown);
  if (thrown instanceof EsperantoError) return { ok: false, code: thrown.code, mayHaveRun: thrown.mayHaveRun, message };
  return { ok: false, mayHaveRun: true, message };
}

import { EsperantoError } from '../base/errors.js';

/** A connection ended because one side, either of them, heard no answers and had no hint of why. */
export class SilenceError extends EsperantoError {
  constructor(message: string) {
    super('unavailable', message);
  }
}

/** gRPC's status names in snake case. The set is open: a later release may add to it. */
export type ErrorCode =
  | 'cancelled'
  | 'unknown'
  | 'invalid_argument'
  | 'deadline_exceeded'
  | 'not_found'
  | 'already_exists'
  | 'permission_denied'
  | 'resource_exhausted'
  | 'failed_precondition'
  | 'aborted'
  | 'out_of_range'
  | 'unimplemented'
  | 'internal'
  | 'unavailable'
  | 'data_loss'
  | 'unauthenticated'
  | (string & {});

/** Every failure that the broker reports. Programs branch on `code`; people read the message. */
export class EsperantoError extends Error {
  override readonly name: string = 'EsperantoError';
  readonly code: ErrorCode;
  /** False only when it is certain that no handler started. */
  readonly mayHaveRun: boolean;

  constructor(code: ErrorCode, message: string, options: { mayHaveRun?: boolean; cause?: unknown } = {}) {
    super(message, options.cause === undefined ? undefined : { cause: options.cause });
    this.code = code;
    this.mayHaveRun = options.mayHaveRun ?? false;
  }
}

/** The message of anything that can be thrown. */
export function messageOf(thrown: unknown): string {
  try {
    return thrown instanceof Error && typeof thrown.message === 'string' ? thrown.message : String(thrown);
  } catch {
    return 'an error that cannot be printed';
  }
}

/** The `code` of a Node or SQLite error, such as `EADDRINUSE`. */
export function systemCodeOf(thrown: unknown): string | undefined {
  return thrown instanceof Error && 'code' in thrown && typeof thrown.code === 'string' ? thrown.code : undefined;
}

/** For text that a user gave in the wrong place, and that is about to be shown. */
export function withoutPrivateKeys(text: string): string {
  return text.replace(/(BEGIN[A-Z\s]{1,20}PRIVATE\sKEY-----)[^-]+/g, '$1…');
}

const LONGEST_QUOTE = 80;

/** Shows a user's value in a message, on one line and at a readable length. */
export function quote(value: unknown): string {
  if (typeof value === 'string') {
    const shown = withoutPrivateKeys(value.slice(0, LONGEST_QUOTE));
    return JSON.stringify(value.length > LONGEST_QUOTE && !shown.endsWith('…') ? `${shown}…` : shown);
  }
  if (typeof value === 'bigint') return `${value}n`;
  if (typeof value === 'function') return 'a function';
  if (typeof value === 'object' && value !== null) return Array.isArray(value) ? 'an array' : 'an object';
  return String(value);
}

export function invalid(message: string): EsperantoError {
  return new EsperantoError('invalid_argument', message);
}

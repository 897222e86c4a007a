import type { ErrorCode } from '../../platform/errors.js';

export interface Reply {
  readonly status: number;
  readonly headers?: Record<string, string>;
  readonly body: Record<string, unknown>;
}

export function failure(status: number, code: ErrorCode, message: string): Reply {
  return { status, body: { code, message } };
}

import type { Params } from '../../tuple/values/params.js';
import type { Context } from '../context.js';
import type { Call } from './call.js';
import { invoke } from './runner.js';

const IGNORE = (): void => {};

/** Runs the handler of an event or a plain tuple. Nobody waits for its result, so a failure goes to `handlerError`. */
export function invokePlain(
  context: Context,
  style: 'event' | 'tuple',
  to: string,
  call: Call,
  readArgs: () => Params,
  handler: (args: Params) => unknown,
): Promise<void> | undefined {
  const report = (error: unknown): void =>
    context.emit('handlerError', { id: call.id, from: call.from, method: '', error });
  let args: Params;
  try {
    args = readArgs();
  } catch (error) {
    return void report(error);
  }
  const handle = (): unknown => handler(args);
  if (context.interceptors === undefined) return invoke(handle, IGNORE, report);
  const endings = { returned: IGNORE, threw: report, refused: report };
  return context.interceptors.incoming({ style, addressing: { to }, args }, call, call.redelivered, handle, endings);
}

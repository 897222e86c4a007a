import { syncBuiltinESMExports } from 'node:module';
import { basename, dirname } from 'node:path';
import timers from 'node:timers';
import promisedTimers from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { EsperantoError, invalid, messageOf } from '../../../shared/base/errors.js';
import type { AppPlan } from '../plan.js';

const OWN_CODE = new URL(import.meta.url.includes('/dist/bundle/') ? '.' : '../../..', import.meta.url).href;

const REAL_TIMERS: readonly (readonly [object, string])[] = [
  [AbortSignal, 'timeout'],
  ...[globalThis, timers, promisedTimers].flatMap((owner) => [
    [owner, 'setTimeout'] as const,
    [owner, 'setInterval'] as const,
  ]),
];

/** The innermost place in a stack that lies beside or below an application's module, like `robot.js:12`. */
function placeIn(thrown: unknown, apps: readonly AppPlan[]): string | undefined {
  const folders = [...new Set(apps.map(({ path }) => dirname(path)))].flatMap((at) => [at, pathToFileURL(at).href]);
  const frame = (thrown instanceof Error ? (thrown.stack ?? '') : '')
    .split('\n')
    .filter((line) => /^\s+at /.test(line) && !line.includes(OWN_CODE) && !line.includes('node_modules'))
    .find((line) => folders.some((folder) => line.includes(folder)));
  return frame && basename(frame).replace(/:\d+\)?$/, '');
}

/** `who` begins the sentence. */
export function appFailure(who: string, thrown: unknown, apps: readonly AppPlan[]): EsperantoError {
  const place = placeIn(thrown, apps);
  const code = thrown instanceof EsperantoError ? `${thrown.code}: ` : '';
  const what = `${code}${messageOf(thrown).replace(/\.$/, '')}${place === undefined ? '' : ` (${place})`}`;
  return new EsperantoError('aborted', `${who}: ${what}. Catch it in the app if the run should go on.`, {
    cause: thrown,
  });
}

/** Fails the run, and not the process, for what an application leaves uncaught. Returns how to stop that. */
export function catchUncaught(apps: readonly AppPlan[], fail: (cause: unknown) => void): () => void {
  const listener = (thrown: unknown): void => fail(appFailure('An app left a failure unhandled', thrown, apps));
  if (apps.length > 0) process.on('unhandledRejection', listener).on('uncaughtException', listener);
  return () => process.off('unhandledRejection', listener).off('uncaughtException', listener);
}

/** Fails the run if an application sets a real timer, for which virtual time would not wait. Returns how to stop that. */
export function forbidRealTimers(apps: readonly AppPlan[], fail: (cause: unknown) => void): () => void {
  if (apps.length === 0) return () => {};
  const originals = REAL_TIMERS.map(([owner, name]) => {
    const original: unknown = Reflect.get(owner, name);
    if (typeof original !== 'function') throw new EsperantoError('internal', `Node has no ${name}.`);
    const apply = (_: unknown, self: unknown, args: unknown[]): unknown => {
      const place = placeIn(new Error(), apps);
      if (place === undefined) return Reflect.apply(original, self, args);
      const what = owner === AbortSignal ? 'AbortSignal.timeout' : name;
      const remedy = "Use context.sleep(ms), or a call's timeout option.";
      const error = invalid(
        `An app calls ${what} at ${place}, but virtual time does not wait for real timers. ${remedy}`,
      );
      fail(error);
      // A timer that was set would keep the command from ending.
      throw error;
    };
    Reflect.set(owner, name, new Proxy(original, { apply }));
    return { owner, name, original };
  });
  syncBuiltinESMExports();
  return () => {
    for (const { owner, name, original } of originals) Reflect.set(owner, name, original);
    syncBuiltinESMExports();
  };
}

import { register } from 'node:module';
import { pathToFileURL } from 'node:url';
import type { Device } from '../../../device/api/device.js';
import { invalid, messageOf, systemCodeOf } from '../../../shared/base/errors.js';
import type { AppPlan } from '../plan.js';

/** What an application is given besides its device. Taking time and chance from here lets it run in virtual time. */
export interface AppContext<Settings = Record<string, unknown>> {
  /** The `settings` of the device's entry in the scenario. */
  readonly settings: Settings;
  /** Aborts when the scenario's duration ends. */
  readonly signal: AbortSignal;
  /** Resolves after that many milliseconds, or as soon as `signal` aborts. */
  sleep(ms: number): Promise<void>;
  /** Milliseconds since the run began. */
  now(): number;
  /** From 0 up to 1. The seed and the device's id decide the series. */
  random(): number;
  log(text: string): void;
}

/** The default export of a module that a scenario names as `app`. */
export type App<Settings = Record<string, unknown>> = (device: Device, context: AppContext<Settings>) => unknown;

const FORM = 'export default async function (device, context) { … }';

let isRedirected = false;

/** Imports each module once, and returns the applications by path. */
export async function loadApps(devices: readonly { readonly app?: AppPlan }[]): Promise<Map<string, App>> {
  const apps = new Map<string, App>();
  for (const { app } of devices) if (app !== undefined && !apps.has(app.path)) apps.set(app.path, await load(app));
  return apps;
}

async function load({ path, name }: AppPlan): Promise<App> {
  redirectPackage();
  const exported: unknown = await import(pathToFileURL(path).href).catch((thrown: unknown) => {
    throw invalid(
      `The app ${name} cannot be loaded: ${messageOf(thrown).replace(/\.$/, '')}. ${remedyFor(thrown, name)}`,
    );
  });
  const app = typeof exported === 'object' && exported !== null && 'default' in exported ? exported.default : undefined;
  if (typeof app !== 'function') throw invalid(`The app ${name} has no function as its default export. Write: ${FORM}`);
  return (device, context): unknown => Reflect.apply(app, undefined, [device, context]);
}

function remedyFor(thrown: unknown, name: string): string {
  const code = systemCodeOf(thrown);
  if (code === 'ERR_MODULE_NOT_FOUND') return 'Install or generate what it imports, as with "esperanto compile".';
  if (code === 'ERR_UNKNOWN_FILE_EXTENSION') return 'Give a .js or .mjs file, compiled from TypeScript if need be.';
  return `"node ${name}" shows where. An ES module needs the ending .mjs, or "type": "module" in package.json.`;
}

/**
 * Makes `esperanto-broker` mean the copy that is running. An application may otherwise find another install, or none,
 * and its `instanceof EsperantoError` would be false of what its device throws.
 */
function redirectPackage(): void {
  if (isRedirected) return;
  isRedirected = true;
  const isBundled = new URL('.', import.meta.url).pathname.endsWith('/bundle/');
  const library = new URL(isBundled ? './index.js' : '../../../device/index.js', import.meta.url).href;
  const hook = `export const resolve = (name, context, next) =>
    next(name === 'esperanto-broker' ? ${JSON.stringify(library)} : name, context);`;
  register(`data:text/javascript,${encodeURIComponent(hook)}`);
}

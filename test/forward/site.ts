import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { openConnection } from '../../tools/cli/connection.js';
import { parseConfig } from '../../tools/forward/config.js';
import { startRoutes } from '../../tools/forward/routes.js';
import type { Device, Params } from '../../device/index.js';
import { eventually, recordsIn, shell } from '../cli/shell.js';
import { scratchFolder } from '../support/scratch.js';

export const upTo = (count: number) => Array.from({ length: count }, (_, n) => n);
export const withoutRepeats = <T>(items: T[]) => [...new Set(items)];

/** A real mediator, a device that publishes and hears, and a forwarder's file with these routes. */
export async function site(routes: object, env: Record<string, string> = {}, limits = {}) {
  const { mediator, device } = await shell({ limits });
  const folder = scratchFolder();
  const file = join(folder, 'forward.yaml');
  writeFileSync(file, stringify({ retry: { first: '10ms', longest: '40ms' }, routes }));
  const sensor = await device('sensor@north');
  const logs: Record<string, unknown>[] = [];
  const logged = (route: string, message: string) =>
    eventually(() => expect(logs).toContainEqual(expect.objectContaining({ route, message })));
  const devices: Record<string, Device> = {};

  /** Runs the routes in this process. */
  async function forward(id = 'forward') {
    const config = parseConfig(readFileSync(file, 'utf8'), file, {
      env,
      readFile: (path) => readFileSync(path, 'utf8'),
    });
    const note = (fields: object, message: string) => void logs.push({ ...fields, message });
    const steps: (() => unknown)[] = [];
    const stop = () => Promise.all(steps.splice(0).map((step) => step()));
    onTestFinished(async () => void (await stop()));
    const { signal } = new AbortController();
    const settings = { mediators: [mediator.address], timeout: 30_000 };
    await startRoutes(config, {
      log: { debug: note, info: note, warn: note, error: note },
      signal,
      connect: async ({ name }, prepare) =>
        (devices[name] = (await openConnection({ ...settings, id: `${id}.${name}@north` }, signal, prepare)).device),
      atEnd: (step) => steps.push(step),
    });
    return { stop };
  }

  return {
    mediator,
    sensor,
    folder,
    file,
    forward,
    devices,
    logs,
    logged,
    publish: (...events: Params[]) => Promise.all(events.map((attributes) => sensor.publish(attributes))),
    async hear(filter = 'true') {
      const heard: Params[] = [];
      await sensor.subscribe(filter, ({ attributes }) => heard.push(attributes));
      return heard;
    },
    rejected: () => recordsIn({ stdout: readFileSync(join(folder, 'forward.rejected.jsonl'), 'utf8') }),
  };
}

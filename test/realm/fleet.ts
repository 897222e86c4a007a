import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { connect, defineInterface, wire } from '../../device/index.js';
import { startMediator } from '../../mediator/index.js';
import { testRealm } from '../support/realm.js';
import { scratchFolder } from '../support/scratch.js';

const text = { in: { text: wire.string } };

export const Door = defineInterface<
  {
    open(args: { text: string }, options?: object): Promise<string>;
    knock(args: { text: string }, options?: object): Promise<void>;
  },
  { open(args: { text: string }, call: { from: string }): string; knock(args: { text: string }): unknown },
  { rang(args: { text: string }, options?: object): Promise<void> },
  { rang(args: { text: string }): unknown }
>('home.Door', {
  open: { kind: 'reqres', ...text, returns: wire.string },
  knock: { kind: 'oneway', ...text },
  rang: { kind: 'notify', ...text },
});

export const doorman = (knocks: string[] = []) => ({
  open: ({ text }: { text: string }, { from }: { from: string }) => `${text} for ${from}`,
  knock: ({ text }: { text: string }) => knocks.push(text),
});

/** A realm, and real mediators and devices in it that are closed when the test ends. */
export async function realmFleet() {
  const realm = await testRealm();
  const folder = scratchFolder();
  const logs: Record<string, unknown>[] = [];
  const keep = (fields: object, message: string) => void logs.push({ ...fields, message });
  const log = { debug: () => {}, info: keep, warn: keep, error: keep };
  const policyFile = join(folder, 'policy.yaml');
  return {
    realm,
    logs,
    folder,
    setPolicy(text: string) {
      writeFileSync(policyFile, text);
      return policyFile;
    },
    async mediator(domain: string, options = {}) {
      const credentials = await realm.mediator(domain);
      const mediator = await startMediator({
        credentials,
        listen: '127.0.0.1:0',
        data: join(folder, domain),
        log,
        ...options,
      });
      onTestFinished(() => mediator.close());
      return mediator;
    },
    async device(id: string, { address }: { address: string }, { roles = [] as string[], ...options } = {}) {
      const device = await connect({
        credentials: await realm.device(id, { roles }),
        mediators: [address],
        ...options,
      });
      onTestFinished(() => device.close({ timeout: 0 }));
      return device;
    },
  };
}

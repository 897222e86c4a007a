import type { Device } from '../../device/api/device.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { VirtualProcess } from '../../tools/sim/virtual/process.js';
import { noise } from '../support/noise.js';
import type { History, Life } from './history.js';
import { MemoryDisk } from './memory-disk.js';
import type { Fault, FilePlan } from './schedule.js';

/** These can lose what a file has left on a disk. A sender makes up for that, but only after the sweep's patience. */
const LOSSY_FAULTS: readonly Fault['kind'][] = ['wipe', 'restore', 'disk', 'reboot with the date'];

interface Story {
  readonly plan: FilePlan;
  readonly contents: Buffer;
  /** How many processes have called `sendFile` for it. */
  sendings: number;
  outcome?: 'resolved' | 'failed' | 'failed unseen';
  isCancelled: boolean;
  /** Those not marked `redelivered`. */
  starts: number;
  isHandled: boolean;
}

/** A process on a device. */
interface Actor {
  readonly device: Device;
  readonly life: Life;
  readonly process: VirtualProcess;
}

/** Sends and receives a schedule's files, and judges what becomes of them. */
export class FileStories {
  readonly #history: History;
  readonly #stories = new Map<string, Story>();
  readonly #disks = new Map<string, MemoryDisk>();

  constructor(history: History) {
    this.#history = history;
    for (const [index, plan] of (history.schedule.files ?? []).entries()) {
      const contents = noise(plan.size, index);
      this.#stories.set(plan.name, { plan, contents, sendings: 0, isCancelled: false, starts: 0, isHandled: false });
    }
  }

  get #hasLossyFault(): boolean {
    return this.#history.faults.some(({ kind }) => LOSSY_FAULTS.includes(kind));
  }

  diskOf(id: string): MemoryDisk {
    const disk = this.#disks.get(id) ?? new MemoryDisk((name) => this.#stories.get(name)?.contents ?? Buffer.alloc(0));
    this.#disks.set(id, disk);
    return disk;
  }

  /** As a program would, each new process sends again what it has not heard the end of. */
  async start(actor: Actor): Promise<void> {
    const { device, life, process } = actor;
    for (const story of this.#stories.values()) {
      if (story.plan.from !== life.host) continue;
      const isDue = (): boolean => story.outcome === undefined && !story.isCancelled && life.diedAtMs === undefined;
      process.after(story.plan.atMs - this.#history.now(), () => isDue() && this.#send(actor, story));
    }
    if (this.#stories.size === 0) return;
    await device.receiveFiles('files', { directory: 'in' }, async ({ name, path }, { from, redelivered }) => {
      const story = this.#stories.get(name);
      this.#history.tell(life.name, `STARTS ${name} at ${path}${redelivered ? ', redelivered' : ''}`);
      if (story?.plan.from !== from || !this.diskOf(life.host).published.get(path)?.bytes.equals(story.contents))
        return this.#history.breach('wrong result', `${life.name} got a ${name} that ${from} did not send`);
      story.starts += Number(!redelivered);
      await new Promise<void>((resolve) => process.after(story.plan.workMs, resolve));
      story.isHandled = true;
    });
  }

  /** Whether an error that a device reports is a file's, and has a cause. */
  explains(method: string): boolean {
    return method === 'receiveFiles' && this.#hasLossyFault;
  }

  debts(): string[] {
    if (this.#hasLossyFault) return [];
    return [...this.#stories.values()]
      .filter(({ isCancelled, isHandled, outcome }) => !isCancelled && !(isHandled && outcome !== undefined))
      .map(({ plan, isHandled }) => `${plan.name} ${isHandled ? 'has no outcome at its sender' : 'was not handled'}`);
  }

  judge(): void {
    for (const { plan, starts, sendings, outcome } of this.#stories.values()) {
      // A note that cannot be written, or is taken to have expired, cannot keep a file from coming again.
      const isForgettable = this.#history.faults.some(
        ({ host, kind }) => host === plan.to && (kind === 'disk' || kind === 'reboot with the date'),
      );
      if (starts > (plan.hasKey ? 1 : sendings) && !isForgettable)
        this.#history.breach('repeated', `${plan.name} was sent ${sendings} times, and handled ${starts}`);
      if (starts > 0 && outcome === 'failed unseen' && sendings === 1 && !this.#hasLossyFault)
        this.#history.breach('wrong result', `${plan.name} was handled, though its sender was told that it was not`);
    }
  }

  #send({ device, life, process }: Actor, story: Story): void {
    const history = this.#history;
    const { name, to, priority, hasKey, cancelAfterMs } = story.plan;
    const controller = new AbortController();
    if (cancelAfterMs !== undefined) {
      process.after(cancelAfterMs, () => {
        story.isCancelled ||= story.outcome === undefined;
        controller.abort();
      });
    }
    story.sendings++;
    history.tell(life.name, `sends ${name} to ${to}`);
    device.sendFile(`${to}/files`, name, { priority, key: hasKey ? name : undefined, signal: controller.signal }).then(
      ({ delivered }) => {
        history.tell(life.name, `${name} is ${delivered ? 'delivered' : 'stored'}`);
        story.outcome = 'resolved';
        if (delivered && !story.isHandled) history.breach('wrong result', `${name} is called delivered too soon`);
      },
      (error: unknown) => {
        history.tell(life.name, `${name} fails: ${String(error)}`);
        if (life.diedAtMs !== undefined) return;
        story.outcome = error instanceof EsperantoError && !error.mayHaveRun ? 'failed unseen' : 'failed';
        const isExplained = error instanceof EsperantoError && error.code !== 'internal';
        if (!isExplained || !(story.isCancelled || this.#hasLossyFault))
          history.breach('wrong result', `${name} failed for no reason: ${String(error)}`);
      },
    );
  }
}

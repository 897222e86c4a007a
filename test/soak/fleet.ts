import { randomInt } from 'node:crypto';
import { join } from 'node:path';
import { COMMAND } from '../support/paths.js';
import { startNode } from '../support/processes.js';

/** Below the ports that systems hand out, so that no other test is given one while its mediator is down. */
const PORTS = { from: 10_000, to: 32_000 };
const PORT_ATTEMPTS = 5;

/** A program that is killed and started again, and must never end of its own accord. */
export class Member {
  #life = 0;
  #wasSignalled = false;
  #running: ReturnType<typeof startNode>;

  constructor(
    readonly name: string,
    private readonly args: (life: number) => string[],
  ) {
    this.#running = this.start();
  }

  get running() {
    return this.#running;
  }

  start() {
    this.#wasSignalled = false;
    return (this.#running = startNode(...this.args(++this.#life)));
  }

  stop(signal: NodeJS.Signals) {
    this.checkAlive();
    this.#wasSignalled = true;
    return this.#running.stop(signal);
  }

  checkAlive() {
    const { exitCode, signalCode } = this.#running.child;
    if (this.#wasSignalled || (exitCode === null && signalCode === null)) return;
    throw new Error(
      `${this.name} ended by itself (${exitCode ?? signalCode}):\n${this.#running.stderr().slice(-4_000)}`,
    );
  }
}

async function startMediator(domain: string, folder: string, joinFlags: string[]) {
  for (let attempt = 1; ; attempt++) {
    const listen = `127.0.0.1:${randomInt(PORTS.from, PORTS.to)}`;
    const flags = ['--domain', domain, '--listen', listen, '--data', join(folder, domain), '--json', ...joinFlags];
    const member = new Member(domain, () => [COMMAND, 'mediator', ...flags]);
    try {
      const { address, federation } = JSON.parse(await member.running.firstLine());
      return { member, address, federation };
    } catch (error) {
      if (attempt === PORT_ATTEMPTS || !/in use/.test(String(error))) throw error;
    }
  }
}

/** A mediator and a device for each domain. The devices stand in a ring, and each calls the next. */
export async function startFleet(domains: string[], folder: string, seed: number) {
  const first = await startMediator(domains[0], folder, []);
  const others = domains.slice(1).map((domain) => startMediator(domain, folder, ['--join', first.federation]));
  const mediators = [first, ...(await Promise.all(others))];
  const addresses = mediators.map(({ address }) => address);

  const ring = domains.map((domain, index) => ({
    id: `worker@${domain}`,
    to: `worker@${domains[(index + 1) % domains.length]}`,
    mediators: [...addresses.slice(index), ...addresses.slice(0, index)],
  }));
  const devices = ring.map(
    (place) =>
      new Member(place.id, (life) => ['test/soak/worker.js', JSON.stringify({ ...place, folder, life, seed })]),
  );
  return { ring, devices, mediators: mediators.map(({ member }) => member) };
}

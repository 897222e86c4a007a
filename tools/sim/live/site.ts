import type { TiedDomain, Ties } from '../graph.js';
import { Child, type ChildObserver } from './child.js';
import type { Ports } from './messages.js';

const ANY_PORT = { host: '127.0.0.1', port: 0 };

/** A domain's mediator as a real process, which comes back on the same ports and data after each crash. */
export class Site {
  readonly domain: string;
  readonly ties: Ties;
  /** The relay through which it dials each other domain. Filled in between `listen` and `mediate`. */
  readonly routes = new Map<string, string>();
  ports: Ports = { devices: ANY_PORT, links: ANY_PORT };
  readonly #data: string;
  readonly #observer: ChildObserver;
  #child: Child | undefined;
  #gone = Promise.resolve();
  #crashes = 0;

  constructor({ name, join, mesh, nat }: TiedDomain, data: string, observer: ChildObserver) {
    this.domain = name;
    this.ties = { join, mesh, nat };
    this.#data = data;
    this.#observer = observer;
  }

  async listen(): Promise<void> {
    this.#child = new Child('mediator-child', `the mediator ${this.domain}`, this.#observer);
    this.ports = (await this.#child.order({ kind: 'listen', data: this.#data, ports: this.ports })) ?? this.ports;
  }

  async mediate(): Promise<void> {
    await this.#child?.order({ kind: 'mediate', domain: this.domain, ties: this.ties, routes: this.routes });
  }

  crash(): Promise<void> {
    this.#crashes++;
    this.#gone = this.#child?.kill() ?? this.#gone;
    this.#child = undefined;
    return this.#gone;
  }

  async restart(): Promise<void> {
    const crashes = this.#crashes;
    await this.#gone;
    if (crashes === this.#crashes) await this.listen();
    if (crashes === this.#crashes) await this.mediate();
  }
}

// Puts the agent together: one device, offered to the programs of its machine through gRPC.
import type { Device } from '../../device/api/device.js';
import type { DeviceParts } from '../../device/api/parts.js';
import { MIB } from '../../shared/base/limits.js';
import type { Logger } from '../../shared/base/log.js';
import { file_agent } from '../../shared/protocol/gen/agent_pb.js';
import type { LocalAddress } from './addresses.js';
import { callingRoutes } from './calling.js';
import type { AgentContext } from './context.js';
import { eventRoutes } from './events.js';
import { Receipts } from './feed.js';
import { fileRoutes } from './files.js';
import { Front } from './front.js';
import { type Mapping, publishedFiles } from './mapping/index.js';
import { outboxRoutes } from './outbox.js';
import { OwnCalls } from './own-calls.js';
import { Programs, type Role } from './programs.js';
import { Progress } from './progress.js';
import { Claims, spaceRoutes } from './space.js';
import { statusRoutes } from './status.js';
import type { Token } from './token.js';

/** A gRPC message may be several times as large as its tuple: a negative number takes ten bytes, and not one. */
const MESSAGE_GROWTH = 10;
const LARGEST_MESSAGE_BYTES = 1024 * MIB;

export interface AgentOptions {
  readonly mapping: Mapping;
  readonly listen: readonly LocalAddress[];
  readonly roles: readonly Role[];
  readonly token: Token | undefined;
  /** The folder to which programs' files are confined. */
  readonly files: string | undefined;
  readonly log: Logger;
}

export class Agent {
  readonly #device: Device;
  readonly #options: AgentOptions;
  readonly #programs: Programs;
  readonly #claims: Claims;
  readonly #front: Front;

  /** Call it as soon as the device is made, so that it hears the notices of an earlier process's calls. */
  constructor({ device, parts }: { readonly device: Device; readonly parts: DeviceParts }, options: AgentOptions) {
    const { mapping, token, log } = options;
    const { clock, limits } = parts.context;
    const largestMessageBytes = Math.min(MESSAGE_GROWTH * limits.tupleBytes + MIB, LARGEST_MESSAGE_BYTES);
    const [ownCalls, progress, receipts] = [new OwnCalls(clock), new Progress(), new Receipts(clock, log)];
    const context: AgentContext = { device, parts, log, ownCalls, progress, receipts };
    this.#device = device;
    this.#options = options;
    this.#programs = new Programs(context, mapping, { clock, log, largestMessageBytes, token });
    this.#claims = new Claims(clock);
    const routes = [
      ...[...mapping.interfaces.values()].flatMap((mapped) =>
        callingRoutes(context, mapped, (name) => this.#programs.peersOf(name)),
      ),
      ...this.#programs.routes(),
      ...outboxRoutes(context, mapping),
      ...progress.routes(),
      receipts.route(),
      ...eventRoutes(context),
      ...spaceRoutes(context, this.#claims),
      ...fileRoutes(context, options.files),
      ...statusRoutes(context),
    ];
    const files = new Map([...publishedFiles(file_agent), ...mapping.files].map((file) => [file.name, file]));
    this.#front = new Front({ routes, files: [...files.values()], token, largestMessageBytes, log });
  }

  /** Returns the addresses, with the ports that they got. A handler may call the agent, so these open first. */
  async start(signal: AbortSignal): Promise<LocalAddress[]> {
    const { listen, roles } = this.#options;
    const listening = Promise.all(listen.map((address) => this.#front.listen(address, signal)));
    await this.#programs.start(roles, listening);
    this.#front.services.setServing(!signal.aborted);
    return listening;
  }

  /** Programs can go on calling while the device drains, since a handler may need that to finish. */
  async close(): Promise<void> {
    this.#front.services.setServing(false);
    await this.#device.close();
    this.#programs.close();
    this.#claims.close();
    await this.#front.close();
  }
}

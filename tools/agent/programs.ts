// Which program serves each peer and each listener: from flags, from calls at run time, and from the state file.
import { equals, fromBinary, toBinary } from '@bufbuild/protobuf';
import { checkConcurrency } from '../../device/api/call-options.js';
import { DEFAULT_CONCURRENCY } from '../../device/core/handlers.js';
import { ATTENDANCE, type Attendance } from '../../device/core/registration.js';
import { EsperantoError, invalid, messageOf, quote } from '../../shared/base/errors.js';
import { suggest } from '../../shared/base/spelling.js';
import { checkName } from '../../shared/protocol/address.js';
import {
  AgentService,
  type ListenRequest,
  ListenRequestSchema,
  type ServeRequest,
  ServeRequestSchema,
} from '../../shared/protocol/gen/agent_pb.js';
import { formatLocalAddress, parseLocalAddress } from './addresses.js';
import { type AgentContext, subscriptionOptions } from './context.js';
import { forwardingHandlers } from './forwarding.js';
import type { MappedInterface, Mapping } from './mapping/index.js';
import { offeringTo } from './offers.js';
import { type LinkHost, ProgramLink, type ProgramTerms } from './program-link.js';
import { given, type Route, unary } from './rpc.js';
import type { Token } from './token.js';

export type RoleRequest = ServeRequest | ListenRequest;

/** A request that has been checked. */
export interface Role {
  /** `serve NAME` or `listen NAME`. Also its key in the state file. */
  readonly key: string;
  readonly name: string;
  readonly request: RoleRequest;
  readonly mapped: MappedInterface;
  readonly terms: ProgramTerms;
  readonly origin: 'flag' | 'program';
}

interface OpenRole {
  role: Role;
  readonly link: ProgramLink;
  /** With `forGood`, a named listener stops collecting calls. */
  close(forGood: boolean): Promise<void>;
}

const isServing = (request: RoleRequest): request is ServeRequest => request.$typeName === ServeRequestSchema.typeName;

export function checkRole(asked: RoleRequest, mapping: Mapping, origin: Role['origin']): Role {
  const mapped = findInterface(mapping, asked.interface);
  const terms = {
    address: parseLocalAddress(asked.address, "The program's address", { relative: origin === 'flag' }),
    concurrency: checkConcurrency(given(asked.concurrency)) ?? DEFAULT_CONCURRENCY,
    pipelined: asked.pipelined,
  };
  const request = { ...asked, interface: mapped.descriptor.name, address: formatLocalAddress(terms.address) };
  if (isServing(request)) {
    const name = checkName(request.name, "The peer's name");
    const groups = [...new Set(request.groups)].sort();
    return { key: `serve ${name}`, name, request: { ...request, groups }, mapped, terms, origin };
  }
  if (!mapped.methods.some(({ kind }) => kind === 'notify' || kind === 'solres'))
    throw invalid(`${request.interface} has no notify or solres method, so there is nothing to listen for.`);
  // One without a name would stay beside its successor if a new version of the program changed the filter.
  if (origin === 'program') checkName(request.name, "The listener's name");
  const name = given(request.name) ?? `${request.server} ${request.interface} ${request.where}`.trim();
  return { key: `listen ${name}`, name, request, mapped, terms, origin };
}

function findInterface({ interfaces }: Mapping, written: string): MappedInterface {
  const wanted = written.replaceAll('::', '.').replace(/^\./, '');
  const names = [...interfaces.keys()];
  const [found = '', ...others] = interfaces.has(wanted)
    ? [wanted]
    : names.filter((name) => name.endsWith(`.${wanted}`));
  if (others.length > 0)
    throw invalid(`Several interfaces are called ${quote(written)}. Write one of ${[found, ...others].join(', ')}.`);
  const mapped = interfaces.get(found);
  if (mapped !== undefined) return mapped;
  const remedy = names.length === 0 ? 'Start it with --idl.' : suggest(wanted, names);
  throw invalid(`The agent has no interface ${quote(written)}. ${remedy}`);
}

export class Programs {
  readonly #context: AgentContext;
  readonly #mapping: Mapping;
  readonly #host: LinkHost & { readonly token: Token | undefined };
  readonly #open = new Map<string, OpenRole>();
  /** A program can call as soon as the agent listens, which is before these are open. */
  #starting: readonly Role[] = [];
  /** Changes take turns, since each waits for a mediator. */
  #changes: Promise<unknown> = Promise.resolve();

  constructor(context: AgentContext, mapping: Mapping, host: LinkHost & { readonly token: Token | undefined }) {
    this.#context = context;
    this.#mapping = mapping;
    this.#host = host;
  }

  /** Takes up the roles of the flags, and those in the state file that they leave, once `listening` has resolved. */
  start(flagged: readonly Role[], listening: Promise<unknown>): Promise<void> {
    const stored = this.#storedRoles();
    const restored = stored.filter(({ key }) => !flagged.some((role) => role.key === key));
    this.#starting = [...flagged, ...restored];
    return this.#inTurn(async () => {
      await listening;
      for (const role of flagged) await this.#take(role);
      for (const role of stored) {
        const taken = restored.includes(role) ? this.#take(role) : this.#record(role.key, undefined);
        await taken.catch((error: unknown) => this.#leaveAside(role.key, error));
      }
      this.#starting = [];
    });
  }

  peersOf(interfaceName: string): Map<string, string | undefined> {
    const roles = [...this.#starting, ...[...this.#open.values()].map(({ role }) => role)];
    const peers = roles.filter(({ request }) => isServing(request) && request.interface === interfaceName);
    return new Map(peers.map(({ name, request }) => [name, given(request.service.replace(/^service:/, ''))]));
  }

  /** Closes no role: with a state file, groups and listeners are to outlast this process. */
  close(): void {
    for (const { link } of this.#open.values()) link.close();
  }

  routes(): Route[] {
    const { serve, stopServing, listen, stopListening, findPeers } = AgentService.method;
    return [
      unary(serve, async (request) => ({ peer: `${this.#context.device.id}/${await this.#register(request)}` })),
      unary(listen, async (request) => void (await this.#register(request))),
      unary(findPeers, ({ interface: name, limit, after }, { timeoutMs, abandoned }) =>
        this.#context.device.findPeers(findInterface(this.#mapping, name).descriptor, {
          limit: given(limit),
          after,
          timeout: timeoutMs,
          signal: abandoned,
        }),
      ),
      unary(stopServing, ({ name }) => this.#unregister(`serve ${name}`)),
      unary(stopListening, ({ name }) => this.#unregister(`listen ${name}`)),
    ];
  }

  #storedRoles(): Role[] {
    return (this.#context.parts.context.state?.load('programs') ?? []).flatMap(({ key, value }) => {
      try {
        const request = fromBinary(key.startsWith('serve ') ? ServeRequestSchema : ListenRequestSchema, value);
        return checkRole(request, this.#mapping, 'program');
      } catch (error) {
        this.#leaveAside(key, error);
        return [];
      }
    });
  }

  /** It stays in the file, for an agent that has its interface or the right to it. */
  #leaveAside(key: string, error: unknown): void {
    this.#context.log.warn({ role: key, cause: messageOf(error) }, 'A role in the state file is left aside.');
  }

  #inTurn<Result>(change: () => Promise<Result>): Promise<Result> {
    const changed = this.#changes.then(change);
    this.#changes = changed.catch(() => {});
    return changed;
  }

  #register(asked: RoleRequest): Promise<string> {
    const role = checkRole(asked, this.#mapping, 'program');
    return this.#inTurn(async () => {
      const { key, name, request } = role;
      const open = this.#open.get(key);
      if (open?.role.origin === 'flag') {
        if (!isSame(open.role.request, request)) throw setByFlag(key);
        open.link.redirect(role.terms);
        return name;
      }
      if (open !== undefined && isSame(withoutProgram(open.role.request), withoutProgram(request))) {
        open.role = role;
        open.link.redirect(role.terms);
      } else {
        if (open !== undefined) await this.#drop(key, false);
        await this.#take(role);
      }
      await this.#record(key, request);
      return name;
    });
  }

  #unregister(key: string): Promise<void> {
    return this.#inTurn(() => {
      if (this.#open.get(key)?.role.origin === 'flag') throw setByFlag(key);
      return this.#drop(key, true);
    });
  }

  async #take(role: Role): Promise<void> {
    const { device, ownCalls, progress, log } = this.#context;
    const { key, name, request, mapped, terms } = role;
    const link = new ProgramLink(this.#host, terms);
    const peer = isServing(request) ? `${device.id}/${name}` : undefined;
    const handlers = forwardingHandlers(mapped, { link, peer, progress, token: this.#host.token, log: this.#host.log });
    const attendance: Attendance = (tell) => link.attend(tell);
    const offering = {
      ...offeringTo(link, ownCalls),
      [ATTENDANCE]: attendance,
      service: given(request.service),
      concurrency: terms.concurrency,
    };
    try {
      if (isServing(request)) {
        const options = { ...offering, groups: request.groups, maxAttempts: given(request.maxAttempts) };
        const server = await device.serve(mapped.descriptor, name, handlers, options);
        this.#open.set(key, { role, link, close: () => server.close() });
      } else {
        const { server, where } = request;
        const options = { ...offering, where: given(where), ...subscriptionOptions(request) };
        const listener = await device.listen(mapped.descriptor, server, handlers, options);
        this.#open.set(key, { role, link, close: (forGood) => (forGood ? listener.unsubscribe() : listener.close()) });
      }
    } catch (error) {
      link.close();
      throw error;
    }
    log.info({ role: key, interface: request.interface, program: request.address }, 'A role is taken up.');
  }

  async #drop(key: string, forGood: boolean): Promise<void> {
    const open = this.#open.get(key);
    this.#open.delete(key);
    const closed = open?.close(forGood);
    open?.link.close();
    await Promise.all([closed, this.#record(key, undefined)]);
  }

  async #record(key: string, request: RoleRequest | undefined): Promise<void> {
    const journal = this.#context.parts.context.state?.journal;
    if (journal === undefined) return;
    journal.record('programs', key, () => request && toBinary(schemaOf(request), request));
    await new Promise<void>((resolve) => journal.afterAttempt(resolve));
    if (journal.failure !== undefined) throw journal.failure;
  }
}

function schemaOf(request: RoleRequest): typeof ServeRequestSchema | typeof ListenRequestSchema {
  return isServing(request) ? ServeRequestSchema : ListenRequestSchema;
}

function isSame(one: RoleRequest, other: RoleRequest): boolean {
  return equals(schemaOf(one), one, other);
}

/** What the fleet knows of a role. The rest can change without disturbing a call. */
function withoutProgram(request: RoleRequest): RoleRequest {
  // A dispatcher gives a member as many calls as its concurrency.
  return { ...request, address: '', concurrency: request.service === '' ? 0 : request.concurrency, pipelined: false };
}

function setByFlag(key: string): EsperantoError {
  const message = `The agent's command line has set ${quote(key)}. Change it there, or choose another name.`;
  return new EsperantoError('already_exists', message);
}

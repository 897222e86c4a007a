// A mediator, a hub in TypeScript and agents in processes of their own. The programs use stock gRPC and nothing of ours.
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as grpc from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { connect, DeclaredException, defineInterface, wire } from 'esperanto-broker';
import { compile, writeOutputs } from 'esperanto-broker/compiler';
import { startMediator } from 'esperanto-broker/mediator';
import { onTestFinished } from 'vitest';
import { COMMAND } from '../support/paths.js';
import { startNode } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

export const IDL = fileURLToPath(new URL('shop.eidl', import.meta.url));
export const NO_LOAD = new Uint8Array();
export const TO_HUB = { 'esperanto-to': 'hub@north/till' };

export class SoldOut extends DeclaredException {
  static type = wire.struct('shop.SoldOut', { sku: wire.string });
  constructor(fields) {
    super(SoldOut.type, fields);
  }
}

const loaded = { n: wire.long, load: wire.octets };
export const Till = defineInterface('shop.Till', {
  ask: { kind: 'reqres', in: loaded, out: { echo: wire.octets }, returns: wire.long, raises: [SoldOut] },
  tell: { kind: 'oneway', in: loaded },
  announce: { kind: 'notify', in: { n: wire.long } },
  count: { kind: 'solres', in: { n: wire.long }, returns: wire.long, raises: [SoldOut] },
});

const ROOMY = { 'grpc.max_receive_message_length': -1, 'grpc.use_local_subchannel_pool': 1 };

export function metadata(entries = {}) {
  const made = new grpc.Metadata();
  for (const [key, value] of Object.entries(entries)) made.set(key, value);
  return made;
}

/** Metadata for a deadline that the client keeps no timer for, which on a busy machine would beat the agent's answer. */
export const deadlineIn = (ms: number) => ({ 'grpc-timeout': `${ms}m` });

/** A promise that the test resolves when it sees fit. */
export function gate() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

export async function rig({ mediator: mediatorOptions = {}, hub: hubOptions = {} } = {}) {
  const folder = scratchFolder();
  const at = (name: string) => join(folder, name);
  writeOutputs(compile([IDL], { target: 'proto' }).outputs, at('proto'));
  const definition = loadSync(['shop/v1/shop.proto', 'esperanto/v1/agent.proto'], {
    includeDirs: [at('proto')],
    defaults: true,
    oneofs: true,
    longs: Number,
  });
  const { shop, esperanto } = grpc.loadPackageDefinition(definition);
  const mediator = await startMediator({
    domain: 'north',
    listen: '127.0.0.1:0',
    data: at('north'),
    ...mediatorOptions,
  });
  onTestFinished(() => mediator.close());
  const hub = await connect({ id: 'hub@north', mediators: [mediator.address], ...hubOptions });
  hub.on('handlerError', () => {});
  onTestFinished(() => hub.close({ timeout: 0 }));
  const [socket, programSocket] = [`unix:${at('agent.sock')}`, `unix:${at('program.sock')}`];

  /** A unary method gives a promise with `cancel`, and a streaming one its stream, with the `messages` so far. */
  function client(address = socket) {
    const channel = new grpc.Channel(address, grpc.credentials.createInsecure(), ROOMY);
    onTestFinished(() => channel.close());
    const methods = [shop.v1.TillService, shop.v1.TillListenerService, esperanto.v1.AgentService].flatMap((Stub) => {
      const stub = new Stub('', grpc.credentials.createInsecure(), { channelOverride: channel });
      return Object.entries(Stub.service).map(([name, { responseStream, originalName }]) => {
        const invoke = (request = {}, entries = {}, timeoutMs = Infinity) => {
          const given = [request, metadata(entries), { deadline: Date.now() + timeoutMs }];
          if (responseStream) return collected(stub[name](...given));
          let call;
          const outcome = new Promise((resolve, reject) => {
            call = stub[name](...given, (error, response) => (error ? reject(error) : resolve(response)));
          });
          return Object.assign(outcome, { cancel: () => call.cancel() });
        };
        return [originalName, invoke];
      });
    });
    return Object.fromEntries(methods);
  }

  const launch = (...flags: string[]) =>
    startNode(COMMAND, 'agent', '--idl', IDL, '--mediator', mediator.address, '--json', ...flags);

  /** Runs the agent of robot@north, and resolves when it is ready. */
  async function agent(...flags: string[]) {
    const running = launch('--id', 'robot@north', '--listen', socket, ...flags);
    const { listen } = JSON.parse(await running.firstLine());
    return { ...running, listen, rpc: client() };
  }

  /** A program's server in this process. A handler gets the request, its metadata and gRPC's call. */
  async function program(handlers, address = programSocket, options = ROOMY) {
    const server = new grpc.Server(options);
    const implementation = Object.fromEntries(
      Object.entries(handlers).map(([name, handler]) => [
        name,
        (call, respond) =>
          Promise.resolve()
            .then(() => handler(call.request, call.metadata.getMap(), call))
            .then((response) => respond(null, response ?? {}), respond),
      ]),
    );
    for (const { service } of [shop.v1.TillService, shop.v1.TillListenerService])
      server.addService(service, implementation);
    const port = await new Promise((resolve, reject) =>
      server.bindAsync(address, grpc.ServerCredentials.createInsecure(), (error, bound) =>
        error ? reject(error) : resolve(bound),
      ),
    );
    onTestFinished(() => server.forceShutdown());
    return Object.assign(server, { port });
  }

  const [failures, soldOuts] = [definition['esperanto.v1.CallFailure'], definition['shop.v1.SoldOut']];
  return {
    at,
    mediator,
    hub,
    robot: hub.stub(Till, 'robot@north/till'),
    socket,
    programSocket,
    serveFlag: ['--serve', `till=Till@${programSocket}`],
    launch,
    agent,
    client,
    program,
    /** What a handler throws to raise the declared exception. */
    soldOut(sku: string) {
      const details = [{ type_url: 'type.googleapis.com/shop.v1.SoldOut', value: soldOuts.serialize({ sku }) }];
      const trailer = { 'grpc-status-details-bin': failures.serialize({ code: 9, details }) };
      return { code: grpc.status.FAILED_PRECONDITION, details: 'Sold out.', metadata: metadata(trailer) };
    },
    raisedIn({ details: [{ type_url: type, value }] }) {
      return { type, ...soldOuts.deserialize(value) };
    },
    unpack: ({ type_url: url, value }) => definition[url.split('/').at(-1)].deserialize(value),
    failureIn: (error) => failures.deserialize(error.metadata.get('grpc-status-details-bin')[0]),
  };
}

function collected(stream) {
  const messages = [];
  stream.on('data', (message) => messages.push(message)).on('error', () => {});
  const status = new Promise((resolve) => stream.on('status', resolve));
  const ended = Promise.all([status, new Promise((resolve) => stream.on('end', resolve))]).then(([last]) => last);
  return Object.assign(stream, { messages, ended });
}

/** Resolves to the error of a call that must fail. */
export const failure = (call: Promise<unknown>) =>
  call.then(
    () => Promise.reject(new Error('It did not fail.')),
    (error) => error,
  );

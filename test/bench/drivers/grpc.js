// A unary call straight from client to server, with no broker and no TLS.
import { promisify } from 'node:util';
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { Int32ValueSchema, StringValueSchema } from '@bufbuild/protobuf/wkt';
import { Client, credentials, Server, ServerCredentials } from '@grpc/grpc-js';
import { freePort } from '../servers.js';
import { asBuffer } from './own-ids.js';

const PATH = '/Measure/foo';
/** Channelz and retries keep records of every call. */
const OPTIONS = { 'grpc.enable_channelz': 0, 'grpc.enable_retries': 0, 'grpc.enable_http_proxy': 0 };

const [argument, answer] = [StringValueSchema, Int32ValueSchema].map((schema) => ({
  encode: (value) => asBuffer(toBinary(schema, create(schema, { value }))),
  decode: (bytes) => fromBinary(schema, bytes).value,
}));

export async function startBrokers() {
  return { brokers: [], settings: { address: `127.0.0.1:${await freePort()}` } };
}

export async function serve({ address }, foo) {
  const server = new Server(OPTIONS);
  server.register(PATH, ({ request }, done) => done(null, foo(request)), answer.encode, argument.decode, 'unary');
  await promisify(server.bindAsync.bind(server))(address, ServerCredentials.createInsecure());
}

export async function connectClient({ address }) {
  const client = new Client(address, credentials.createInsecure(), OPTIONS);
  return promisify((op, done) => client.makeUnaryRequest(PATH, argument.encode, answer.decode, op, done));
}

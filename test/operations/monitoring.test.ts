import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fromBinary } from '@bufbuild/protobuf';
import { FileDescriptorProtoSchema } from '@bufbuild/protobuf/wkt';
import { credentials, loadPackageDefinition, makeClientConstructor, status } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { service as healthService } from 'grpc-health-check';
import { expect, onTestFinished, test } from 'vitest';
import { serveAdmin } from '../../mediator/features/admin/admin-server.js';
import { ServingState } from '../../mediator/host/serving-state.js';
import { settle } from '../../mediator/host/start-options.js';
import { fillDisk, PATIENTLY, smallDisk, start, writeUntilFull } from '../disk/site.js';
import { connectDevice } from '../support/devices.js';
import { ROOT } from '../support/paths.js';
import { testRealm } from '../support/realm.js';
import { scratchFolder } from '../support/scratch.js';

const Health = makeClientConstructor(healthService, 'Health');
const { ServerReflection } = loadPackageDefinition(
  loadSync(join(ROOT, 'node_modules/@grpc/reflection/build/proto/grpc/reflection/v1/reflection.proto')),
).grpc.reflection.v1;

function client(Service, { federation }) {
  const made = new Service(federation, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 });
  onTestFinished(() => made.close());
  return made;
}

const check = (mediator) =>
  new Promise((resolve) => client(Health, mediator).check({}, (error, answer) => resolve(error ?? answer.status)));

async function reflect(mediator, request) {
  const call = client(ServerReflection, mediator).serverReflectionInfo();
  call.end(request);
  return (await once(call, 'data'))[0];
}

async function ask({ admin }, path: string) {
  const response = await fetch(`http://${admin}${path}`);
  return [response.status, (await response.json()).status];
}

async function scrape({ admin }) {
  const response = await fetch(`http://${admin}/metrics`);
  expect(response.headers.get('content-type')).toMatch(/^text\/plain; version=0\.0\.4/);
  const samples = (await response.text()).matchAll(/^([a-z].*) (\S+)$/gm);
  return Object.fromEntries([...samples].map(([, name, value]) => [name, Number(value)]));
}

test('metrics follow the traffic, name no device, and are all in the manual', async () => {
  const north = await start('north', scratchFolder());
  const south = await start('south', scratchFolder(), { join: north.federation });
  const hub = await connectDevice('hub@north', north.address);
  for (const n of [1, 2, 3]) await hub.space.write({ to: 'robot@north', params: { n } });
  await expect.poll(() => scrape(north), PATIENTLY).toMatchObject({ esperanto_links: 1, esperanto_links_down: 0 });
  await south.close();
  await expect.poll(() => scrape(north), PATIENTLY).toMatchObject({ esperanto_links: 0, esperanto_links_down: 1 });

  const samples = await scrape(north);
  expect(samples).toMatchObject({
    'esperanto_info{domain="north"}': 1,
    esperanto_ready: 1,
    esperanto_devices: 1,
    esperanto_tuples_stored_total: 3,
    esperanto_backlog_tuples: 3,
    'esperanto_store_commit_duration_seconds_bucket{le="+Inf"}': samples.esperanto_store_commit_duration_seconds_count,
  });
  expect(samples.esperanto_store_commit_duration_seconds_count).toBeGreaterThanOrEqual(3);
  expect(samples.esperanto_store_commit_duration_seconds_sum).toBeGreaterThan(0);
  expect(samples.process_resident_memory_bytes).toBeGreaterThan(0);
  expect(Object.keys(samples).join()).not.toMatch(/hub|robot/);

  const { counters } = await (await fetch(`http://${north.admin}/healthz`)).json();
  const plain = Object.keys(samples).filter((name) =>
    /^esperanto_(?!info|ready|service|store_commit|dead_letters_total)/.test(name),
  );
  expect(plain).toHaveLength(Object.keys(counters).length);
  const manual = readFileSync(join(ROOT, 'docs/operations/monitoring.md'), 'utf8');
  for (const name of plain) expect(manual).toContain(`\`${name.replace('esperanto_', '')}\``);
});

test('a mediator that is starting or stopping is alive, but not ready', async () => {
  const settings = await settle({ domain: 'north', data: 'unused', listen: '127.0.0.1:0' });
  const subject = new ServingState(settings);
  const server = await serveAdmin(settings.admin, settings.adminAccess, subject);
  onTestFinished(() => server.close());
  const port = { admin: `127.0.0.1:${server.local.port}` };
  expect(await ask(port, '/healthz')).toEqual([200, 'ok']);
  expect(await ask(port, '/readyz')).toEqual([503, 'starting']);
  expect(await scrape(port)).toMatchObject({ esperanto_ready: 0 });
  expect((await ask(port, '/backup'))[0]).toBe(503);
  subject.enter('stopping');
  expect(await ask(port, '/readyz')).toEqual([503, 'stopping']);
});

test('a full disk shows in both kinds of probe', async (context) => {
  const disk = smallDisk(context, 8);
  const north = await start('north', disk);
  const hub = await connectDevice('hub@north', north.address);
  expect(await ask(north, '/readyz')).toEqual([200, 'ready']);
  fillDisk(join(disk, 'hog'));
  await writeUntilFull(hub, 'robot@north');
  expect(await ask(north, '/readyz')).toEqual([503, 'store_failing']);
  expect(await ask(north, '/healthz')).toEqual([200, 'ok']);
  await expect.poll(() => check(north), PATIENTLY).toBe('NOT_SERVING');
});

test('a gRPC client checks health, and finds the federation service by reflection', async () => {
  const north = await start('north', scratchFolder());
  expect(await check(north)).toBe('SERVING');
  const { service } = (await reflect(north, { listServices: '*' })).listServicesResponse;
  expect(service.map(({ name }) => name).sort()).toEqual(['esperanto.v1.Federation', 'grpc.health.v1.Health']);
  const { fileDescriptorResponse } = await reflect(north, { fileContainingSymbol: 'esperanto.v1.Federation' });
  const file = fromBinary(FileDescriptorProtoSchema, fileDescriptorResponse.fileDescriptorProto[0]);
  expect(file.service).toMatchObject([{ method: [{ name: 'Link', clientStreaming: true, serverStreaming: true }] }]);

  // Go's clients insist on this name.
  const health = (await reflect(north, { fileContainingSymbol: 'grpc.health.v1.Health' })).fileDescriptorResponse;
  const { messageType } = fromBinary(FileDescriptorProtoSchema, health.fileDescriptorProto[0]);
  expect(messageType.flatMap(({ nestedType }) => nestedType)).toMatchObject([{ name: 'StatusesEntry' }]);
});

test('in a realm, a probe with no certificate and no token learns only whether the mediator is ready', async () => {
  const realm = await testRealm();
  const north = await start('north', scratchFolder(), { credentials: await realm.mediator('north'), adminToken: 'x' });
  expect(await check(north)).toBe('SERVING');
  await expect(reflect(north, { listServices: '*' })).rejects.toMatchObject({ code: status.UNIMPLEMENTED });
  expect(await ask(north, '/readyz')).toEqual([200, 'ready']);
  for (const path of ['/metrics', '/backup']) expect((await ask(north, path))[0]).toBe(401);
});

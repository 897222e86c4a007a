import {
  appendFileSync,
  openAsBlob,
  promises,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { eventsOf, gate, outcomeOf, recorder, Shop } from '../device/site.js';
import { noise } from '../support/noise.js';
import { scratchFolder } from '../support/scratch.js';
import { depot, filesIn, LOGS, MB, sha256Of, sourceOf } from './site.js';

const LINK = { access: { bandwidth: MB } };
const visibleIn = (directory: string) => filesIn(directory).filter((name) => !name.startsWith('.'));

test.for([0, 1, 32_768, 32_769, 262_144, 3 * MB])('a file of %i bytes arrives whole, and once', async (size) => {
  const { world, van, directory, got, receive } = await depot({ access: { loss: 0.02, duplicate: 0.05 } });
  await receive();
  const { path, sha256 } = sourceOf(size);
  const progress = [];

  const sent = await van.sendFile(LOGS, path, { onProgress: ({ bytes }) => progress.push(bytes) });
  await world.advance(60_000);

  expect(sent).toEqual({ name: 'day.log', size, sha256, delivered: true });
  const call = expect.objectContaining({ from: 'van@south', redelivered: false });
  expect(got).toEqual([{ path: join(directory, 'day.log'), name: 'day.log', size, sha256, onDisk: sha256, call }]);
  expect(progress).toEqual([...new Set(progress)].sort((a, b) => a - b));
  expect([progress[0], progress.at(-1)]).toEqual([0, size]);
});

test('a Blob needs a name, and a File has one', async () => {
  const { van, got, receive } = await depot();
  await receive();
  const { path, bytes, sha256 } = sourceOf(MB);

  await expect(van.sendFile(LOGS, new Blob([bytes]))).rejects.toThrow('Give the option name');
  await van.sendFile(LOGS, new Blob([bytes]), { name: 'a.bin' });
  await van.sendFile(LOGS, new File([bytes], 'b.bin'));
  await van.sendFile(LOGS, await openAsBlob(path), { name: 'c.bin' });

  expect(got.map(({ name, onDisk }) => `${name} ${onDisk}`)).toEqual([...'abc'].map((name) => `${name}.bin ${sha256}`));
});

test('the two ends need never be online together', async () => {
  const { world, van, hub, got, receive, until } = await depot();
  await hub.close();
  const { path, sha256 } = sourceOf(5 * MB);

  const startMs = world.now;
  expect(await van.sendFile(LOGS, path)).toMatchObject({ delivered: false });
  await van.close();
  expect(world.now - startMs).toBeLessThan(2_000);
  rmSync(path);
  await world.restart('north');
  await receive(await world.restart('hub@north'));

  await until(() => got.length > 0);
  expect(got).toMatchObject([{ onDisk: sha256 }]);
});

test("with until: 'consumed' the sender waits for a receiver that is away, and for its handler", async () => {
  const { world, van, hub, receive } = await depot();
  const { opened, open } = gate();
  let sent;
  void van.sendFile(LOGS, sourceOf(MB).path, { until: 'consumed' }).then((result) => (sent = result));

  await world.advance(100_000);
  await receive(hub, () => opened);
  await world.advance(100_000);
  expect(sent).toBeUndefined();
  open();
  await world.advance(1_000);
  expect(sent).toMatchObject({ delivered: true });
});

test('a slow handler holds up no other file', async () => {
  const { van, hub, got, receive, until } = await depot();
  await receive(hub, ({ name }) => name === 'slow' && gate().opened);
  void outcomeOf(van.sendFile(LOGS, sourceOf(2 * MB).path, { name: 'slow' }));
  await until(() => got.length === 1);
  expect(await van.sendFile(LOGS, sourceOf(2 * MB).path, { name: 'quick' })).toMatchObject({ delivered: true });
});

test('hundreds of files may be sent at once', async () => {
  const { world, van, got, receive } = await depot();
  await receive();
  const blobs = Array.from({ length: 200 }, (_, index) => new File([`file ${index}`], 'same.txt'));
  await world.run(Promise.all(blobs.map((blob) => van.sendFile(LOGS, blob))));
  expect(new Set(got.map(({ path }) => readFileSync(path, 'utf8'))).size).toBe(200);
});

test('files have low priority unless told otherwise', async () => {
  const priorities = [];
  const interceptors = [{ incoming: (call) => void priorities.push(call.priority) }];
  const { van, receive } = await depot({ hub: { interceptors } });
  await receive();
  await van.sendFile(LOGS, sourceOf(1).path);
  await van.sendFile(LOGS, sourceOf(1).path, { priority: 'high' });
  expect(priorities).toEqual(['low', 'low', 'high', 'high']);
});

describe('sending again', () => {
  test('without a key is a second file, and with one is not, even from a process that knows nothing', async () => {
    const { world, van, directory, got, receive } = await depot();
    await receive();
    const { path } = sourceOf(MB);

    await van.sendFile(LOGS, path);
    await van.sendFile(LOGS, path);
    await van.sendFile(LOGS, path, { key: 'monday' });
    await van.sendFile(LOGS, path, { key: 'monday' });
    await receive(await world.restart('hub@north'));
    const sent = await (await world.restart('van@south')).sendFile(LOGS, path, { key: 'monday' });

    expect(sent.delivered).toBe(true);
    expect(got.map(({ call }) => call.key)).toEqual([undefined, undefined, 'monday']);
    expect(new Set(got.map(({ call }) => call.id)).size).toBe(3);
    expect(visibleIn(directory)).toEqual(['day-2.log', 'day-3.log', 'day.log']);
  });

  test('while the first is on its way joins it', async () => {
    const { van, got, receive, sendUpTo } = await depot(LINK);
    await receive();
    const { path } = sourceOf(2 * MB);
    const { outcome } = await sendUpTo(MB, path);
    expect(await van.sendFile(LOGS, path)).toEqual(await outcome);
    expect(got).toHaveLength(1);
  });

  test('under a key that names another file is refused', async () => {
    const { van, receive } = await depot();
    await receive();
    await van.sendFile(LOGS, sourceOf(10).path, { key: 'monday' });
    await expect(van.sendFile(LOGS, sourceOf(11).path, { key: 'monday' })).rejects.toThrow('already names another');
  });
});

describe("a sender's name", () => {
  test.for([
    ['../../escaped', '_._.._escaped'],
    ['/etc/passwd', '_etc_passwd'],
    ['..\\..\\escaped', '_._.._escaped'],
    ['C:\\boot.ini', 'C__boot.ini'],
    ['..', '__'],
    ['.', '_'],
    ['.esperanto', '_esperanto'],
    ['-rf', '_rf'],
    ['day.log:hidden', 'day.log_hidden'],
    ['NUL.txt', '_NUL.txt'],
    ['ends in a dot.', 'ends in a dot_'],
    ['a\0b\n\u001b[2J\u202egnp.exe', 'a_b__[2J_gnp.exe'],
    ['Zürich 東京 🚚.log', 'Zürich 東京 🚚.log'],
    [`${'東'.repeat(300)}.tar.gz`, `${'東'.repeat(72)}.tar.gz`],
  ])('%j stays in the directory', async ([name, safe]) => {
    const { van, directory, got, receive } = await depot();
    await receive();
    await van.sendFile(LOGS, new Blob(['text']), { name });
    expect(got).toMatchObject([{ name: safe, path: join(directory, safe) }]);
    expect(visibleIn(directory)).toEqual([safe]);
  });

  test.for(['with', 'without'])('overwrites no file and follows no link, on a disk %s hard links', async (links) => {
    if (links === 'without') {
      const link = vi.spyOn(promises, 'link').mockRejectedValue(Object.assign(new Error('FAT'), { code: 'EPERM' }));
      syncBuiltinESMExports();
      onTestFinished(() => {
        expect(link).toHaveBeenCalled();
        link.mockRestore();
        syncBuiltinESMExports();
      });
    }
    const { van, directory, got, receive } = await depot();
    await receive();
    const outside = scratchFolder();
    writeFileSync(join(directory, 'day.log'), 'mine');
    symlinkSync(join(outside, 'target'), join(directory, 'day-2.log'));

    await van.sendFile(LOGS, sourceOf(10).path);

    expect(got).toMatchObject([{ name: 'day.log', path: join(directory, 'day-3.log') }]);
    expect(readFileSync(join(directory, 'day.log'), 'utf8')).toBe('mine');
    expect(filesIn(outside)).toEqual([]);
  });
});

describe('a source', () => {
  const rewriteUnseen = (path: string) => {
    writeFileSync(path, noise(5 * MB, 1), { flag: 'r+' });
    utimesSync(path, 1_000, 1_000);
  };

  test.for([
    ['grows', (path: string) => appendFileSync(path, 'more')],
    ['shrinks', (path: string) => writeFileSync(path, 'less')],
    ['changes but keeps its size and time', rewriteUnseen],
  ] as const)('that %s midway is an error, and leaves nothing behind', async ([, change]) => {
    const { world, directory, got, receive, sendUpTo } = await depot(LINK);
    await receive();
    const { path } = sourceOf(5 * MB);
    utimesSync(path, 1_000, 1_000);
    const { outcome } = await sendUpTo(MB, path);

    change(path);

    const message = expect.stringContaining('"day.log" changed while it was being sent');
    expect(await outcome).toMatchObject({ code: 'aborted', mayHaveRun: false, message });
    await world.advance(10_000);
    expect([got, filesIn(directory)]).toEqual([[], []]);
  });

  test('that is renamed midway, as a log is, still arrives', async () => {
    const { receive, sendUpTo } = await depot(LINK);
    await receive();
    const { path, sha256 } = sourceOf(3 * MB);
    const { outcome } = await sendUpTo(MB, path);
    renameSync(path, `${path}.1`);
    expect(await outcome).toMatchObject({ sha256, delivered: true });
  });
});

describe('a receiver', () => {
  test.for([0, MB])('whose disk is full after %i bytes says so at both ends, and early', async (bytes) => {
    const { world, van, hub, directory, got, receive, sendUpTo, traffic } = await depot(LINK);
    await receive();
    const reported = eventsOf(hub, 'handlerError');
    const { path } = sourceOf(10 * MB);
    if (bytes === 0) world.disk('hub@north', { full: true });
    const { outcome } = await sendUpTo(bytes, path);
    world.disk('hub@north', { full: true });

    const message = expect.stringMatching(/disk of hub@north is (too )?full/);
    expect(await outcome).toMatchObject({ code: 'resource_exhausted', message });
    expect(await traffic.fromVan()).toBeLessThan(bytes === 0 ? 10_000 : 4 * MB);
    expect(reported).toMatchObject([{ from: 'van@south', error: { code: 'resource_exhausted' } }]);
    expect([got, filesIn(directory)]).toEqual([[], []]);

    world.disk('hub@north');
    expect(await van.sendFile(LOGS, path)).toMatchObject({ delivered: true });
  });

  test('that refuses a file which was stored tells its sender through the expired event', async () => {
    const { van, hub, receive, until } = await depot({ hub: { limits: { fileBytes: 1_000 } } });
    hub.on('handlerError', () => {});
    const expired = eventsOf(van, 'expired');
    await van.sendFile(LOGS, sourceOf(1_001).path, { key: 'monday' });
    await receive();
    await until(() => expired.length > 0);
    const error = { code: 'resource_exhausted', message: expect.stringContaining('limits.fileBytes') };
    expect(expired).toMatchObject([{ key: 'monday', to: LOGS, method: 'sendFile', error }]);
  });

  test('hands over nothing that was damaged on its disk', async () => {
    const { hub, directory, got, receive, sendUpTo } = await depot(LINK);
    hub.on('handlerError', () => {});
    await receive();
    const { outcome } = await sendUpTo(MB, sourceOf(3 * MB).path);
    const part = filesIn(directory).find((name) => name.endsWith('.part'));
    writeFileSync(join(directory, part), 'damage', { flag: 'r+' });

    expect(await outcome).toMatchObject({ code: 'data_loss' });
    expect([got, filesIn(directory)]).toEqual([[], []]);
  });

  test('whose handler throws reports that, and keeps the file', async () => {
    const { van, hub, directory, receive } = await depot();
    const reported = eventsOf(hub, 'handlerError');
    await receive(hub, () => Promise.reject(new Error('No.')));
    expect(await van.sendFile(LOGS, sourceOf(10).path)).toMatchObject({ delivered: true });
    expect(reported).toMatchObject([{ method: 'receiveFiles', error: { message: 'No.' } }]);
    expect(visibleIn(directory)).toEqual(['day.log']);
  });

  test("keeps two senders' files of one name and content apart", async () => {
    const { world, van, got, receive } = await depot();
    await receive();
    const other = await world.connect({ id: 'other@east' });
    const { path } = sourceOf(2 * MB);
    await world.run(Promise.all([van, other].map((sender) => sender.sendFile(LOGS, path, { key: 'monday' }))));
    expect(got.map(({ call }) => call.from).sort()).toEqual(['other@east', 'van@south']);
  });
});

describe('no litter is left', () => {
  test.for(['there', 'away'])('by cancelling, with the receiver %s', async (where) => {
    const { world, north, hub, directory, got, receive, sendUpTo } = await depot(LINK);
    await receive();
    const controller = new AbortController();
    const { outcome } = await sendUpTo(MB, sourceOf(5 * MB).path, { signal: controller.signal });
    if (where === 'away') await hub.moveOut();
    await world.advance(1_000);

    controller.abort();

    expect(await outcome).toMatchObject({ code: 'cancelled', mayHaveRun: false });
    await hub.moveIn();
    await world.advance(10_000);
    expect([got, filesIn(directory), north.counters().stored > 0]).toEqual([[], [], true]);
  });

  test.for([false, true])('by a sender that never returns (the receiver restarts: %s)', async (restarts) => {
    const { world, directory, receive, sendUpTo } = await depot(LINK);
    await receive();
    await sendUpTo(MB, sourceOf(5 * MB).path, { lease: 100_000 });
    world.crash('van@south');
    if (restarts) await receive(await world.restart('hub@north'));
    await world.advance(90_000);
    expect(filesIn(directory)).not.toEqual([]);
    await world.advance(80_000);
    expect(filesIn(directory)).toEqual([]);
  });

  test('by a delivered file, once its lease is over', async () => {
    const { world, van, directory, receive } = await depot();
    await receive();
    await van.sendFile(LOGS, sourceOf(MB).path, { lease: 10_000 });
    await world.advance(80_000);
    expect(filesIn(directory)).toEqual(['day.log']);
  });
});

test('a file that outlasts its lease fails, and says how far it got', async () => {
  const { van, receive } = await depot({ access: { bandwidth: 100_000 } });
  await receive();
  const expired = eventsOf(van, 'expired');
  const error = await outcomeOf(van.sendFile(LOGS, sourceOf(5 * MB).path, { lease: 5_000 }));
  expect(error).toMatchObject({
    code: 'deadline_exceeded',
    message: expect.stringMatching(/\d+ of its 5000000 bytes/),
  });
  expect(expired).toEqual([]);
});

describe('a file larger than the mailbox', () => {
  const limits = { mailboxBytes: MB };

  test('waits for a receiver that has answered', async () => {
    const { world, hub, receive, sendUpTo } = await depot({ ...LINK, limits });
    await receive();
    const { outcome } = await sendUpTo(MB, sourceOf(8 * MB).path);
    await hub.moveOut();
    await world.advance(60_000);
    await hub.moveIn();
    expect(await outcome).toMatchObject({ delivered: true });
  });

  test('is refused if the receiver has not, and later goes on from there', async () => {
    const { world, van, receive, traffic } = await depot({ ...LINK, limits: { mailboxBytes: 4 * MB } });
    const { path } = sourceOf(10 * MB);
    const error = await outcomeOf(van.sendFile(LOGS, path));
    expect(error).toMatchObject({ code: 'resource_exhausted', message: expect.stringContaining('mailboxBytes') });

    await receive();
    await world.advance(10_000);
    expect(await van.sendFile(LOGS, path)).toMatchObject({ delivered: true });
    expect(await traffic.fromVan()).toBeLessThan(12 * MB);
  });
});

test('mistakes are named', async () => {
  const { van, hub, directory, receive } = await depot({ van: { limits: { fileBytes: 100 } } });
  const { path } = sourceOf(10);
  await hub.serve(Shop, 'shop', recorder().handlers);
  hub.on('handlerError', () => {});
  await receive();
  const mistakes = [
    [van.sendFile('group:hubs', path), 'invalid_argument', 'one peer'],
    [van.sendFile(LOGS, Buffer.from('text')), 'invalid_argument', 'new Blob'],
    [van.sendFile(LOGS, `${path}.absent`), 'not_found', 'day.log.absent'],
    [van.sendFile(LOGS, dirname(path)), 'invalid_argument', 'not an ordinary file'],
    [van.sendFile(LOGS, path, { onprogress() {} }), 'invalid_argument', 'onProgress'],
    [van.sendFile(LOGS, path, { signal: AbortSignal.abort() }), 'cancelled', 'cancelled'],
    [van.sendFile(LOGS, sourceOf(101).path), 'resource_exhausted', 'limits.fileBytes'],
    [van.sendFile('hub@north/shop', path), 'unimplemented', 'shop.Shop'],
    [hub.receiveFiles('logs', { directory }, () => {}), 'already_exists', 'already served'],
    [hub.receiveFiles('other', {}, () => {}), 'invalid_argument', 'directory'],
    [hub.receiveFiles('other', { directory: path }, () => {}), 'invalid_argument', 'day.log'],
  ].map(([promise, code, text]) => ({ outcome: outcomeOf(promise), code, text }));
  for (const { outcome, code, text } of mistakes)
    expect(await outcome).toMatchObject({ code, message: expect.stringContaining(text) });
  expect(sha256Of(readFileSync(path))).toBe(sha256Of(noise(10)));
});

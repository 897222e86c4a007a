import type { ReceivedFile, FileCall } from '../../../device/api/files/file-receiver.js';
import { checkPeer } from '../../../device/api/files/file-sender.js';
import type { FileProgress } from '../../../device/api/files/outgoing-file.js';
import { systemDisk } from '../../../device/node/disk.js';
import { EsperantoError, invalid, messageOf, quote } from '../../../shared/base/errors.js';
import { checkName } from '../../../shared/protocol/address.js';
import { formatBytes, printable } from '../terminal.js';
import { countOf, timeOf } from './flags.js';
import type { Run } from './run.js';
import { Watch } from './watch.js';

const BAR_CHARACTERS = 20;
/** The line must fit a terminal of 80 columns, or each would be drawn below the last. */
const NAME_CHARACTERS = 24;

function barOf({ name, bytes, size }: FileProgress): string {
  const share = size === 0 ? 1 : bytes / size;
  const bar = '#'.repeat(Math.floor(share * BAR_CHARACTERS)).padEnd(BAR_CHARACTERS, '-');
  const shown = [...printable(name)];
  const short = shown.length > NAME_CHARACTERS ? `…${shown.slice(1 - NAME_CHARACTERS).join('')}` : shown.join('');
  return `[${bar}] ${String(Math.floor(100 * share)).padStart(3)}% ${formatBytes(bytes)} of ${formatBytes(size)} ${short}`;
}

export async function send(run: Run, address: string, paths: readonly string[]): Promise<void> {
  const { name, key, priority, until, state, ...flags } = run.flags;
  const [timeoutMs, lease] = [timeOf(flags.timeout, '--timeout'), timeOf(flags.lease, '--lease')];
  checkPeer(address);
  if (paths.length > 1 && (name ?? key) !== undefined)
    throw invalid(`--${name === undefined ? 'key' : 'name'} is for one file. Send each by itself.`);
  if (state !== undefined && run.settings.id === undefined && run.settings.credentials === undefined)
    throw invalid('A state file belongs to one device. Give the same --id each time, like --id van-9@north.');
  // Mistakes are named without waiting for a mediator.
  for (const path of paths) await (await systemDisk.openSource(path)).close();

  const { device } = await run.connect();
  const watch = new Watch(run, device);
  const onProgress = (progress: FileProgress): void => run.report(barOf(progress));
  const unsent = [...paths];
  const sendAll = async (): Promise<void> => {
    for (const path of paths) {
      const sent = await device.sendFile(address, path, { name, key, priority, lease, until, onProgress });
      const fate = sent.delivered ? 'was delivered to' : 'is stored for';
      unsent.shift();
      run.endProgress();
      await run.print({ ok: true, ...sent }, () => `${sent.name} (${formatBytes(sent.size)}) ${fate} ${address}.`);
    }
  };
  const overdue = new EsperantoError('deadline_exceeded', `Sending did not end within ${flags.timeout}.`);
  const sending = sendAll().then(() => watch.end(), watch.end);
  try {
    await watch.until(timeoutMs, () => watch.end(overdue));
  } catch (error) {
    if (error !== overdue && !run.signal.aborted) throw error;
    // Neither Ctrl-C nor the timeout cancels a file, and one that is nearly through may yet finish in closing.
    await run.close();
    await sending;
    if (unsent.length === 0) return;
    const need =
      state === undefined ? ' While the receiver is away it starts over, unless --id and --state were given.' : '';
    run.endProgress();
    run.note(`Not sent yet: ${unsent.map(quote).join(', ')}. Send that again to go on from here.${need}`);
    throw error;
  }
}

export async function receive(run: Run, peer: string, directory: string): Promise<void> {
  const [count, timeoutMs] = [countOf(run.flags.count), timeOf(run.flags.timeout, '--timeout')];
  checkName(peer, "The peer's name");
  await systemDisk.openFolder(directory);

  const { device } = await run.connect();
  const watch = new Watch(run, device);
  device.on('handlerError', ({ from, error }) => run.note(`Cannot receive a file from ${from}: ${messageOf(error)}`));
  let printed = 0;
  const handle = async (file: ReceivedFile, { from, key, redelivered }: FileCall): Promise<void> => {
    // Closing before this handler ends keeps the next from starting.
    if (++printed === count) void run.close();
    run.endProgress();
    if (!(await run.print({ ...file, from, key, redelivered }, () => file.path))) await watch.leaveUnconsumed();
  };
  const onProgress = (progress: FileProgress): void => run.report(barOf(progress));
  await watch.start(device.receiveFiles(peer, { directory, onProgress }, handle), `Receiving at ${device.id}/${peer}.`);
  await watch.until(timeoutMs, () => void run.close());
  run.endProgress();
  watch.checkCount(printed, count, 'file');
}

import { checkQosRequest, type QosOptions } from '../../../device/api/qos/qos-watches.js';
import type { QosVerdict } from '../../../device/api/qos/verdict.js';
import { invalid, quote } from '../../../shared/base/errors.js';
import { bytesPerSecondIn, formatTraffic, shareIn } from '../../../shared/base/sizes.js';
import { type ShellFlags, timeOf } from './flags.js';
import { EXIT, type Run } from './run.js';
import { Watch } from './watch.js';

export async function qos(run: Run, address: string): Promise<void> {
  const { once = false, timeout } = run.flags;
  const [bounds, timeoutMs] = [boundsOf(run.flags), timeOf(timeout, '--timeout')];
  // A mistake is named without waiting for a mediator.
  checkQosRequest(address, bounds);
  const { device } = await run.connect();
  const watch = new Watch(run, device);
  let printed = 0;
  const print = async (): Promise<void> => {
    for await (const verdict of device.watchQos(address, bounds)) {
      printed++;
      if (once && !verdict.met) run.exitCode = EXIT.failed;
      if (!(await run.print(recordOf(verdict), () => lineOf(verdict))) || once) break;
    }
  };
  print().then(() => watch.end(), watch.end);
  await watch.until(timeoutMs, () => watch.end());
  watch.checkCount(printed, once ? 1 : undefined, 'verdict');
}

function boundsOf({ latency, loss, bandwidth }: ShellFlags): QosOptions {
  const read = (
    text: string | undefined,
    flag: string,
    parse: (text: string) => number,
    like: string,
  ): number | undefined => {
    if (text === undefined) return undefined;
    const value = parse(text.trim());
    if (Number.isNaN(value)) throw invalid(`${flag} is ${quote(text)}. Give it like ${like}.`);
    return value;
  };
  return {
    latency: timeOf(latency, '--latency'),
    loss: read(loss, '--loss', (text) => (shareIn(text) > 1 ? NaN : shareIn(text)), '5% or 0.05'),
    bandwidth: read(bandwidth, '--bandwidth', bytesPerSecondIn, '256kbit/s or 32kB/s'),
  };
}

/** Every record has every key. JSON has no `Infinity`, so the latency of a broken path is null too. */
function recordOf({ met, latency, loss, bandwidth, cause }: QosVerdict): object {
  return { met, latency: latency ?? null, loss: loss ?? null, bandwidth: bandwidth ?? null, cause: cause ?? null };
}

function lineOf({ met, latency, loss, bandwidth, cause }: QosVerdict): string {
  if (latency === Infinity) return `not met at ${cause}: down`;
  const measures = [
    latency === undefined ? [] : `latency ${Number(latency.toPrecision(3))} ms`,
    loss === undefined ? [] : `loss ${Number((100 * loss).toPrecision(2))}%`,
    bandwidth === undefined ? [] : `bandwidth ${formatTraffic(bandwidth)}/s`,
  ].flat();
  return `${met ? 'met' : `not met at ${cause}`}: ${measures.join(', ') || 'up'}`;
}

import type { WriteOptions } from '../../../device/api/call-options.js';
import type { Device } from '../../../device/api/device.js';
import type { PublishedEvent } from '../../../device/api/events/publish-subscribe.js';
import { parseFilter } from '../../../shared/match/language/filter.js';
import { isGraded } from '../../../shared/match/language/graded.js';
import { invalid, messageOf, quote } from '../../../shared/base/errors.js';
import { toJson } from '../../../shared/protocol/json/json-form.js';
import { countOf, shownMetadata, timeOf, writeOptions } from './flags.js';
import type { Run } from './run.js';
import { type Checked, sendAll, sendInput } from './send.js';
import { Watch } from './watch.js';

export async function publish(run: Run, input: string | undefined): Promise<void> {
  const send = (device: Device, { params }: Checked, options: WriteOptions): Promise<void> =>
    device.publish(params, { ...options, retain: run.flags.retain });
  const path = run.flags.xml ?? run.flags.document;
  if (input !== undefined && path === undefined) return sendInput(run, input, send);
  if (input !== undefined || path === undefined)
    throw invalid(`Give one thing to publish: attributes like '{"id": 123}', --xml FILE or --document FILE.`);
  const { readDocument } = await import('./documents.js');
  const options = writeOptions(run);
  const { count } = await sendAll(run, [await readDocument(run, path)], options, send);
  await run.print({ ok: true, count });
}

export async function subscribe(run: Run, given?: string): Promise<void> {
  const { flags, settings } = run;
  const { name, service } = flags;
  const count = countOf(flags.count);
  const [timeoutMs, lease] = [timeOf(flags.timeout, '--timeout'), timeOf(flags.lease, '--lease')];
  if (given !== undefined) parseFilter(given);
  const documents =
    flags.xpath !== undefined || flags.xmlns || flags.documents ? await import('./documents.js') : undefined;
  const filter = documents?.documentFilter(flags, given) ?? given ?? 'true';
  const threshold = thresholdOf(flags.threshold);
  const showsDegree = isGraded(parseFilter(filter).tree);
  if (name === undefined && (flags.unsubscribe || lease !== undefined))
    throw invalid(`--${flags.unsubscribe ? 'unsubscribe' : 'lease'} is for a named subscription. Give its --name.`);
  if (name !== undefined && settings.id === undefined && settings.credentials === undefined)
    throw invalid('A named subscription belongs to one device. Give the same --id each time, like --id logger@north.');

  // Word of what was dropped between runs comes with the welcome.
  const { device } = await run.connect((device) =>
    device.on('dropped', ({ reason, count }) => run.note(`Lost ${count ?? 'some'} of the events (${reason}).`)),
  );
  if (flags.unsubscribe) return (await device.subscribe(filter, () => {}, { name, service })).unsubscribe();

  let printed = 0;
  const watch = new Watch(run, device);
  const handle = async (event: PublishedEvent): Promise<void> => {
    const { id, from, attributes, metadata, retained, late, redelivered, degree } = event;
    const values = toJson(attributes);
    const record = {
      id,
      from,
      roles: event.roles.length > 0 ? event.roles : undefined,
      attributes: values,
      degree,
      metadata: shownMetadata(metadata),
      retained,
      late,
      redelivered,
    };
    const line = (): string =>
      `${from} ${showsDegree ? `${Number(degree.toPrecision(3))} ` : ''}${JSON.stringify(values)}`;
    if (!(await (flags.documents ? documents?.printDocument(run, event, record) : run.print(record, line))))
      return watch.leaveUnconsumed();
    // Closing before this handler ends keeps the next from starting, so no event is consumed unprinted.
    if (++printed === count) void run.close();
  };
  device.on('handlerError', ({ from, error }) => run.note(`Cannot show an event from ${from}: ${messageOf(error)}`));
  const subscribed = device.subscribe(filter, handle, {
    name,
    lease,
    threshold,
    service,
    concurrency: 1,
    maxAttempts: Infinity,
  });
  await watch.start(subscribed, `Subscribed as ${device.id}.`);
  await watch.until(timeoutMs, () => void run.close());
  watch.checkCount(printed, count, 'event');
}

function thresholdOf(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (/^(?:\d+\.?\d*|\.\d+)(?:e-?\d+)?$/i.test(text.trim()) && Number(text) <= 1) return Number(text);
  throw invalid(`--threshold is ${quote(text)}. Give a number from 0 to 1, like 0.5.`);
}

import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { attributesIn, parseTopicPattern, parseTopicTemplate, topicFor } from '../../tools/forward/mqtt/topics.js';
import type { PublishedEvent } from '../../device/index.js';
import { eventually } from '../cli/shell.js';
import { MOSQUITTO, mosquitto } from './servers.js';
import { site, upTo, withoutRepeats } from './site.js';

const SUBSCRIBED = 'Subscribed at the broker.';

test('any text makes one topic level with no meaning to MQTT, and comes back as it was', () => {
  const [template, pattern] = [parseTopicTemplate('{a}/x'), parseTopicPattern('{a}/x')];
  const unit = fc.constantFrom(...'/+#$%2F5a é\0\n\uffff\u0085😀');
  const property = fc.property(fc.string({ unit }), (a) => {
    const topic = topicFor(template, { attributes: { a } } as unknown as PublishedEvent);
    expect(topic).toMatch(/^(?!\$)[^/+#\p{Cc}\uffff]*\/x$/u);
    expect(attributesIn(topic, pattern)?.get('a')).toBe(a);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

describe.skipIf(MOSQUITTO === undefined)('with Mosquitto', () => {
  test('both directions lose nothing and keep their order when the broker restarts in mid-stream', async () => {
    const broker = await mosquitto();
    const { forward, sensor, hear, logged, rejected } = await site({
      out: { filter: 'exists(up)', toMqtt: { broker: broker.url, topic: 'up', payload: '{up}' } },
      in: { fromMqtt: { broker: broker.url, topic: 'down' } },
    });
    const [old, heard] = [await broker.client('old', 'up', { protocolVersion: 4 }), await hear('exists(down)')];
    await forward();
    await logged('in', SUBSCRIBED);
    const stream = (numbers: number[]) =>
      Promise.all(numbers.flatMap((n) => [sensor.publish({ up: n }), old.send('down', `{"down": ${n}}`)]));
    await stream(upTo(30));
    await broker.stop();
    const rest = stream(upTo(40).slice(30));
    await logged('out', 'Will try again.');
    await broker.start();
    await rest;
    await eventually(() => expect(withoutRepeats(old.messages.map(({ text }) => Number(text)))).toEqual(upTo(40)));
    await eventually(() => expect(withoutRepeats(heard.map(({ down }) => down))).toEqual(upTo(40)));
    expect(rejected()).toEqual([]);
  });

  test('a message is acknowledged only once a mediator has it, and is published once if the broker repeats it', async () => {
    const broker = await mosquitto();
    const { forward, hear, logged, logs, devices } = await site({
      in: { fromMqtt: { broker: broker.url, topic: 'n' } },
    });
    const [old, heard] = [await broker.client('old'), await hear()];
    async function sendWhileCutOff(payload: string) {
      await devices.in.moveOut();
      const publish = vi.spyOn(devices.in, 'publish');
      await old.send('n', payload);
      await eventually(() => expect(publish).toHaveBeenCalled());
    }
    const first = await forward();
    await logged('in', SUBSCRIBED);
    await sendWhileCutOff('1');
    await devices.in.close({ timeout: 0 });
    await first.stop();
    await old.send('n', '2');
    await forward();
    await eventually(() => expect(heard).toEqual([{ value: 1 }, { value: 2 }]));
    // A subscriber can hear an event before its publisher knows that it is safe.
    await eventually(() => expect(logs.filter(({ message }) => message === 'Delivered.')).toHaveLength(2));

    await sendWhileCutOff('3');
    await broker.stop();
    await broker.start();
    await eventually(() => expect(broker.log()).toContain('as forward.in@north'));
    await old.send('n', '4');
    await devices.in.moveIn();
    await eventually(() => expect(heard.map(({ value }) => value)).toEqual([1, 2, 3, 4]));
  });

  test('with both directions on one topic nothing echoes, and levels are attributes', async () => {
    const broker = await mosquitto();
    const topic = 'units/{unit}/{row}';
    const { forward, publish, hear, logged } = await site({
      out: { filter: 'true', toMqtt: { broker: broker.url, topic } },
      in: { fromMqtt: { broker: broker.url, topic, numbers: 'row' } },
    });
    const [old, heard] = [await broker.client('old', '#'), await hear()];
    await forward();
    await logged('in', SUBSCRIBED);
    // Each step follows the one before through both routes, so an echo would come ahead of it.
    for (const row of [1, 2]) {
      await publish({ unit: '$a/+/#\0', row });
      await eventually(() => expect(old.messages).toHaveLength(2 * row - 1));
      await old.send(`units/50%/${row}`, '{"unit": "forged", "temp": 4}');
      await eventually(() => expect(heard).toHaveLength(2 * row));
    }
    expect(heard).toEqual(
      [1, 2].flatMap((row) => [
        { unit: '$a/+/#\0', row },
        { unit: '50%', row, temp: 4 },
      ]),
    );
    expect(old.messages.map(({ topic }) => topic)).toEqual(
      [1, 2].flatMap((row) => [`units/%24a%2F%2B%2F%23%00/${row}`, `units/50%/${row}`]),
    );
  });

  test('what the broker refuses, and a payload that is no event, are set aside and block nothing', async () => {
    const broker = await mosquitto('max_packet_size 150');
    const { forward, publish, hear, logged, rejected } = await site({
      out: { filter: 'exists(up)', toMqtt: { broker: broker.url, topic: 'up', payload: '{up}' } },
      in: { fromMqtt: { broker: broker.url, topic: 'json/{path...}' } },
    });
    const [old, heard] = [await broker.client('old', 'up'), await hear('exists(path)')];
    await forward();
    await logged('in', SUBSCRIBED);
    await publish({ up: 'x'.repeat(200) }, { up: 'small' });
    await eventually(() => expect(old.messages).toMatchObject([{ text: 'small' }]));
    for (const payload of [
      'ON',
      Buffer.of(0xff),
      '{"$$a": 1}',
      '{"n": {"$long long": "7"}, "at": [1735142400123456789]}',
    ])
      await old.send('json/a/b', payload);
    await eventually(() => expect(heard).toEqual([{ path: 'a/b', n: 7n, at: [1735142400123456789n] }]));
    expect(rejected()).toMatchObject([
      { route: 'out', reason: expect.stringContaining('too large') },
      { route: 'in', topic: 'json/a/b', payload: { $bytes: btoa('ON') }, reason: expect.stringContaining('format') },
      { payload: { $bytes: '/w==' } },
      { reason: expect.stringContaining('reserved') },
    ]);
  });

  test.each(['max_packet_size 150', 'message_size_limit 80'])(
    'around the limit of %s, each event is sent or set aside at once',
    async (limit) => {
      const broker = await mosquitto(limit);
      const { forward, publish, logs, rejected } = await site({
        out: { filter: 'true', toMqtt: { broker: broker.url, topic: 'up', payload: '{up}' } },
      });
      const old = await broker.client('old', 'up');
      await forward();
      const sizes = upTo(30).map((n) => 100 - n);
      await publish(...sizes.map((size) => ({ up: 'x'.repeat(size) })));
      await eventually(() => expect(old.messages.at(-1)?.text).toHaveLength(sizes.at(-1)));
      const setAside = rejected().map(({ attributes }) => attributes.up.length);
      expect([...setAside, ...old.messages.map(({ text }) => text.length)]).toEqual(sizes);
      expect(setAside.length).toBe(limit.startsWith('max') ? 10 : 20);
      expect(logs.filter(({ message }) => message === 'Will try again.')).toEqual([]);
    },
  );

  test.each([
    ['retain_available false', 'The broker retains nothing, so messages reach only its present subscribers.'],
    ['max_qos 0', 'The broker has no QoS 1, so messages go at QoS 0.'],
  ])('a broker with %s still gets every event, and the log says what it lacks', async (setting, warning) => {
    const broker = await mosquitto(setting);
    const { forward, publish, logged, rejected } = await site({
      out: { filter: 'true', toMqtt: { broker: broker.url, topic: 'up', payload: '{n}', retain: true } },
    });
    const old = await broker.client('old', 'up');
    await forward();
    await publish(...upTo(5).map((n) => ({ n })));
    await eventually(() => expect(old.messages.map(({ text }) => Number(text))).toEqual(upTo(5)));
    await logged('out', warning);
    expect(rejected()).toEqual([]);
  });

  test('at QoS 0, an event that a frozen broker never read is sent again', async () => {
    const broker = await mosquitto('max_qos 0');
    const { forward, publish, logged, logs } = await site({
      out: { filter: 'true', timeout: '1s', toMqtt: { broker: broker.url, topic: 'up', payload: '{n}', retain: true } },
    });
    await forward();
    await publish({ n: 1 });
    await logged('out', 'Delivered.');
    broker.signal('SIGSTOP');
    await publish({ n: 2 });
    await logged('out', 'Will try again.');
    await broker.stop('SIGKILL');
    await broker.start();
    await eventually(() => expect(logs.filter(({ message }) => message === 'Delivered.')).toHaveLength(2));
    const late = await broker.client('late', 'up');
    await eventually(() => expect(late.messages).toMatchObject([{ text: '2' }]));
  });

  test('with retain, latecomers on either side get the last value', async () => {
    const broker = await mosquitto();
    const { forward, sensor, hear } = await site({
      out: { filter: 'exists(up)', toMqtt: { broker: broker.url, topic: 'up', retain: true } },
      in: { fromMqtt: { broker: broker.url, topic: 'door', format: 'text', retain: true } },
    });
    const [old, early] = [await broker.client('old'), await hear('exists(value)')];
    await old.send('door', 'OPEN', true);
    await forward();
    await sensor.publish({ up: 1 }, { until: 'consumed' });
    await eventually(() => expect(early).toHaveLength(1));
    const [lateClient, lateDevice] = [await broker.client('late', 'up'), await hear('exists(value)')];
    await eventually(() =>
      expect([lateClient.messages, lateDevice]).toMatchObject([[{ text: '{"up":1}' }], [{ value: 'OPEN' }]]),
    );
  });
});

import { context, propagation, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../device/index.js';
import { startMediator } from '../../mediator/index.js';
import { openTelemetry } from '../../tools/otel/index.js';
import { answersOf, outcomeOf, OutOfStock, recorder, Shop, smallSite } from '../device/site.js';
import { startNode } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
beforeEach(() => exporter.reset());

const TRACE_ID = '4bf92f3577b34da6a3ce929d0e0e4736';
const TRACEPARENT = `00-${TRACE_ID}-00f067aa0ba902b7-01`;
const interceptors = [openTelemetry()];

const inSpan = (name: string, work) =>
  trace.getTracer('test').startActiveSpan(name, async (span) => {
    await work();
    span.end();
  });

/** The finished spans, each indented under its parent. One whose parent is elsewhere stands at the margin. */
function tree(parentId?: string): string[] {
  const spans = exporter.getFinishedSpans();
  const ids = spans.map((span) => span.spanContext().spanId);
  const parentOf = ({ parentSpanContext }) => ids.find((id) => id === parentSpanContext?.spanId);
  return spans
    .filter((span) => parentOf(span) === parentId)
    .map((span) => [
      `${SpanKind[span.kind]} ${span.name} ${span.attributes['esperanto.device'] ?? ''}`.trim(),
      ...tree(span.spanContext().spanId).map((line) => `  ${line}`),
    ])
    .sort()
    .flat();
}

test('spans join up across two domains and through a nested call, with tracestate and baggage', async () => {
  const { world, hub, robot, shop } = await smallSite({ interceptors });
  const seen = [];
  const note = () => {
    const { traceId, traceState } = trace.getActiveSpan().spanContext();
    return seen.push([traceId, traceState.serialize(), propagation.getActiveBaggage().getEntry('tenant').value]);
  };
  await robot.serve(Shop, 'arm', recorder(note).handlers);
  const pass = async (args) => {
    await Promise.resolve();
    return hub.stub(Shop, 'robot@south/arm').ask(args);
  };
  await hub.serve(Shop, 'shop', recorder(pass).handlers);
  const headers = { traceparent: TRACEPARENT, tracestate: 'rojo=1', baggage: 'tenant=caf%C3%A9' };
  await context.with(propagation.extract(context.active(), headers), () => inSpan('order', () => shop.ask({ n: 1 })));
  await world.advance(100);

  expect(seen).toEqual([[TRACE_ID, 'rojo=1', 'café']]);
  expect(tree()).toEqual([
    'INTERNAL order',
    '  CLIENT shop.Shop/ask robot@south',
    '    SERVER shop.Shop/ask hub@north',
    '      CLIENT shop.Shop/ask hub@north',
    '        SERVER shop.Shop/ask robot@south',
  ]);
  const [server, client] = exporter.getFinishedSpans();
  expect(client.attributes).toEqual({
    'rpc.system.name': 'esperanto',
    'rpc.method': 'shop.Shop/ask',
    'rpc.status_code': 'OK',
    'esperanto.style': 'reqres',
    'esperanto.device': 'hub@north',
    'esperanto.from': 'hub@north',
    'esperanto.to': 'robot@south/arm',
    'esperanto.call.id': server.attributes['esperanto.call.id'],
  });
});

test('every style has spans of its kind, and a taken tuple passes its trace on', async () => {
  const { world, hub, robot, shop } = await smallSite({ interceptors });
  const { clients } = await hub.serve(Shop, 'shop', recorder().handlers);
  await robot.listen(Shop, '*', recorder().handlers);
  await robot.subscribe('true', () => {});
  await clients.announce({ n: 1 });
  await world.run(answersOf(clients.poll({ n: 1 })));
  await hub.publish({ n: 1 });
  await hub.space.write({ to: 'space:north', params: {} });
  const { metadata } = await robot.space.take({ to: 'space:north' }, { timeout: 1_000 });
  await shop.tell({ n: 1 }, { metadata });
  await world.advance(100);
  expect(tree()).toEqual([
    'CLIENT shop.Shop/poll hub@north',
    '  SERVER shop.Shop/poll robot@south',
    'PRODUCER publish hub@north',
    '  CONSUMER process robot@south',
    'PRODUCER shop.Shop/announce hub@north',
    '  CONSUMER shop.Shop/announce robot@south',
    'PRODUCER write space:north hub@north',
    '  PRODUCER shop.Shop/tell robot@south',
    '    CONSUMER shop.Shop/tell hub@north',
  ]);
});

test('calls that wait out an offline spell, and then for each other, each keep their own trace', async () => {
  const { world, hub, robot, shop } = await smallSite({ interceptors });
  await hub.serve(Shop, 'shop', recorder(({ n }) => inSpan(`work ${n}`, () => {})).handlers, { concurrency: 1 });
  await hub.moveOut();
  for (const n of [1, 2]) await world.run(inSpan(`order ${n}`, () => shop.tell({ n })));
  await robot.close();
  await world.advance(60_000);
  await hub.moveIn();
  await world.advance(1_000);
  const way = ['  PRODUCER shop.Shop/tell robot@south', '    CONSUMER shop.Shop/tell hub@north'];
  expect(tree()).toEqual([1, 2].flatMap((n) => [`INTERNAL order ${n}`, ...way, `      INTERNAL work ${n}`]));
});

test('a call that was queued before a restart joins its trace, through a real state file and sockets', async () => {
  const north = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder() });
  onTestFinished(() => north.close());
  const open = async (options) => {
    const device = await connect({ mediators: [north.address], interceptors, ...options });
    onTestFinished(() => device.close({ timeout: 0 }));
    return device;
  };
  const cart = { id: 'cart@north', state: `${scratchFolder()}/cart.db` };
  const first = await open(cart);
  await first.moveOut();
  await inSpan('order', () => first.stub(Shop, 'hub@north/shop').tell({ n: 1 }, { until: 'queued' }));
  await first.close();
  await (await open({ id: 'hub@north' })).serve(Shop, 'shop', recorder().handlers);
  await open(cart);
  await expect
    .poll(() => tree(), { timeout: 30_000 })
    .toEqual(['INTERNAL order', '  PRODUCER shop.Shop/tell cart@north', '    CONSUMER shop.Shop/tell hub@north']);
});

test('a malformed traceparent starts a trace of its own, and harms nothing', async () => {
  const { world, hub } = await smallSite({ interceptors });
  await hub.serve(Shop, 'shop', recorder().handlers);
  const shop = (await world.connect({ id: 'plain@north' })).stub(Shop, 'hub@north/shop');
  const malformed = ['', 'junk', `00-${'0'.repeat(32)}-00f067aa0ba902b7-01`, TRACEPARENT.slice(1), 'é'.repeat(5_000)];
  for (const traceparent of malformed)
    expect(await shop.ask({ n: 2 }, { metadata: { traceparent, tracestate: '=,=', baggage: '%zz=%,;' } })).toBe(4);
  expect(exporter.getFinishedSpans().map((span) => span.parentSpanContext)).toEqual(malformed.map(() => undefined));
});

test('a call goes through when its propagator throws, or its metadata has no room for the context', async () => {
  const choke = () => JSON.parse('{');
  const choking = openTelemetry({ propagator: { inject: choke, extract: choke, fields: () => [] } });
  const { hub, shop } = await smallSite({ interceptors: [choking, ...interceptors] });
  await hub.serve(Shop, 'shop', recorder((_, call) => Object.keys(call.metadata).length).handlers);
  expect(await shop.ask({ n: 1 }, { metadata: { a: 'x'.repeat(16_383) } })).toBe(1);
});

test('a failure marks its spans', async () => {
  const { hub, robot, shop } = await smallSite({ interceptors });
  await hub.serve(Shop, 'shop', recorder(() => Promise.reject(new OutOfStock({ sku: 'bolt' }))).handlers);
  await outcomeOf(shop.ask({ n: 1 }));
  await robot.moveOut();
  await outcomeOf(shop.ask({ n: 2 }));
  const failed = (attributes) => ({ status: { code: SpanStatusCode.ERROR }, attributes });
  expect(exporter.getFinishedSpans()).toMatchObject([
    failed({ 'error.type': 'OutOfStock' }),
    failed({ 'error.type': 'OutOfStock' }),
    failed({ 'rpc.status_code': 'DEADLINE_EXCEEDED', 'esperanto.may_have_run': false }),
  ]);
});

test('OpenTelemetry is loaded by its own entry point, and not by a device', async () => {
  const program = `
    const { cache } = (await import('node:module')).createRequire(import.meta.url);
    for (const entry of ['esperanto-broker', 'esperanto-broker/otel']) {
      await import(entry);
      console.log(Object.keys(cache).some((path) => path.includes('@opentelemetry')));
    }`;
  expect((await startNode('--input-type=module', '--eval', program).exited).stdout).toBe('false\ntrue\n');
});

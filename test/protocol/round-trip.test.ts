import assert from 'node:assert';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { defineInterface } from '../../device/index.js';
import { startMediator } from '../../mediator/index.js';
import { ByteWriter, MalformedError } from '../../shared/base/bytes.js';
import { Candidate, compileTemplate, matches } from '../../shared/protocol/templates/template.js';
import { readParams, readTypedParams, writeParams } from '../../shared/protocol/values/params.js';
import { site } from '../device/site.js';
import { connectDevice } from '../support/devices.js';
import { scratchFolder } from '../support/scratch.js';
import { typesWithValues } from './random-types.js';

const echoOf = (type) => defineInterface('t.Echo', { echo: { kind: 'reqres', in: { value: type }, returns: type } });

function encode(type, value) {
  const writer = new ByteWriter();
  const method = echoOf(type).methods.get('echo');
  method.writeArguments(writer, { value });
  return { method, body: writer.finish() };
}

function echoes(hub, robot) {
  return fc.asyncProperty(typesWithValues, async ({ type, value }) => {
    const Echo = echoOf(type);
    const server = await hub.serve(Echo, 'echo', { echo: (args) => args.value });
    try {
      assert.deepStrictEqual(await robot.stub(Echo, server.address).echo({ value }), value);
    } finally {
      await server.close();
    }
  });
}

test('random values of random types come back from a call across two domains', async () => {
  const { hub, robot } = await site();
  await fc.assert(echoes(hub, robot), { seed: 1, numRuns: 300 });
});

test('they come back over real sockets too', async () => {
  const mediator = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder() });
  onTestFinished(() => mediator.close());
  const hub = await connectDevice('hub@north', mediator.address);
  const robot = await connectDevice('robot@north', mediator.address);
  await fc.assert(echoes(hub, robot), { seed: 2, numRuns: 60 });
});

test('a reader with no interface can pass any of them on, and match it with a template', () => {
  const property = fc.property(typesWithValues, ({ type, value }) => {
    const { method, body } = encode(type, value);
    const params = readTypedParams(body);
    const writer = new ByteWriter();
    writeParams(writer, params);
    assert.deepStrictEqual(method.readArguments(writer.finish()), { value });
    expect(Object.keys(readParams(body))).toEqual(['value']);
    const to = 'space:north';
    expect(matches(compileTemplate({ to, params }), new Candidate(to, 'hub@north', body))).toBe(true);
  });
  fc.assert(property, { seed: 3, numRuns: 300 });
});

test('a damaged body is read, or refused as malformed or invalid, and nothing else', () => {
  const property = fc.property(typesWithValues, fc.nat(), fc.nat(255), ({ type, value }, at, byte) => {
    const { method, body } = encode(type, value);
    body[at % body.length] = byte;
    for (const read of [method.readArguments, readParams, (bytes) => new Candidate('', '', bytes)]) {
      try {
        read(body);
      } catch (error) {
        if (!(error instanceof MalformedError)) expect(error).toMatchObject({ code: 'invalid_argument' });
      }
    }
  });
  fc.assert(property, { seed: 4, numRuns: 400 });
});

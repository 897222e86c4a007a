import { expect, test } from 'vitest';
import { encodeBody } from '../../shared/protocol/values/codec.js';
import { DeclaredException, defineInterface, wire } from '../../device/index.js';

const Leg = wire.struct('r.Leg', { metres: wire.double, heading: wire.optional(wire.double) });
const Gait = wire.union('r.Gait', wire.long, { steps: { labels: [1, 2], type: wire.long } });
const Stuck = wire.struct('r.Stuck', { reason: wire.withDefault(wire.string, 'unknown') });
const fields = {
  speed: wire.withDefault(wire.double, 1),
  maxLoad: wire.optional(wire.double),
  legs: wire.optional(wire.sequence(Leg)),
  gait: wire.optional(Gait),
  x: wire.optional(wire.double),
};
const methodOf = (types) =>
  defineInterface('r.Robot', { drive: { kind: 'reqres', in: types, out: types } }).methods.get('drive');
const drive = methodOf(fields);
const encode = (args, method = drive) => encodeBody((writer) => method.writeArguments(writer, args));

test.each([
  [{ sped: 0.2 }, 'sped', 'speed'],
  [{ Speed: 0, speed: undefined }, 'Speed', 'speed'],
  [{ max_load: 5 }, 'max_load', 'maxLoad'],
  [{ legs: [{ metres: 1 }, { metres: 1, haeding: 90 }] }, 'legs[1].haeding', 'heading'],
  [{ gait: { kind: 'steps', descriminator: 2, value: 1 } }, 'gait.descriminator', 'discriminator'],
])('%j is refused as arguments and as a result', (values, path, meant) => {
  const refusal = (subject) =>
    expect.objectContaining({
      code: 'invalid_argument',
      message: `${subject} r.Robot.drive: ${path} is unknown. Did you mean "${meant}"?`,
    });
  expect(() => encode(values)).toThrow(refusal('Bad arguments for'));
  expect(() => encodeBody((writer) => drive.writeResult(writer, values))).toThrow(refusal('Bad result from'));
});

test("an exception's misspelt field is refused where the exception is made", () => {
  expect(() => new DeclaredException(Stuck, { reasn: 'mud' })).toThrow('reasn is unknown. Did you mean "reason"?');
});

test('other extra properties are ignored, and so is a near miss of what is there or holds nothing', () => {
  const args = { speed: 2, sped: 3, colour: 'red', y: 1, lges: undefined };
  expect(drive.readArguments(encode(args))).toEqual({ speed: 2 });
  expect(() => encode({ ...args, speed: undefined })).toThrow('Did you mean "speed"?');
});

test("a receiver ignores another version's field, however like its own that is", () => {
  expect(drive.readArguments(encode({ speeds: 2 }, methodOf({ speeds: wire.double })))).toEqual({ speed: 1 });
});

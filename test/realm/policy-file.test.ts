import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parsePolicy } from '../../mediator/host/policy-file.js';

const parse = (text: string) => parsePolicy(text, 'policy.yaml');
const policy = parse(`
version: 1
roles:
  "*": { subscribe: true }
  robot:
    call: [warehouse.Dispatch.reserve, warehouse::Arm::*, home.Door, "*Status"]
    listen: ::warehouse::Dispatch
    write: [hub@north/log, "group:*"]
    join: pickers
    spaces: [north]
    publish: false
  hub: { serve: true, watch: yes, call: no }
  007:
`);

test.each([
  ['robot', 'call', 'warehouse.Dispatch.reserve', true],
  ['robot', 'call', 'warehouse.Dispatch.reserveAll', false],
  ['robot', 'call', 'warehouse.Arm.grip', true],
  ['robot', 'call', 'warehouse.Army.march', false],
  ['robot', 'call', 'home.Door.open', true],
  ['robot', 'call', 'home.Door.Lock.pick', false],
  ['robot', 'call', 'fleet.Robot.getStatus', true],
  ['robot', 'call', 'fleet.RobotStatus.erase', false],
  ['robot', 'listen', 'warehouse.Dispatch', true],
  ['robot', 'serve', 'warehouse.Dispatch', false],
  ['robot', 'write', 'hub@north/log', true],
  ['robot', 'write', 'hub@north', false],
  ['robot', 'write', 'group:pickers', true],
  ['robot', 'join', 'pickers', true],
  ['robot', 'spaces', 'north', true],
  ['robot', 'spaces', 'north.east', false],
  ['robot', 'publish', '', false],
  ['robot', 'subscribe', '', true],
  ['hub', 'serve', 'any.Thing', true],
  ['hub', 'watch', '', true],
  ['hub', 'call', 'no.method', false],
  ['007', 'watch', '', false],
  ['constructor', 'watch', '', false],
] as const)('%s asks to %s %j: %s', (role, action, subject, isAllowed) => {
  expect(policy.allows([role], action, subject)).toBe(isAllowed);
});

test('a member has the rights of all its roles, and those of "*" even with none', () => {
  expect(policy.allows(['robot', 'hub'], 'watch', '')).toBe(true);
  expect(policy.allows([], 'subscribe', '')).toBe(true);
  expect(policy.allows([], 'watch', '')).toBe(false);
  expect(parse('roles: {}').allows(['robot'], 'subscribe', '')).toBe(false);
});

test('a star matches what .* would, with no backtracking', () => {
  const joins = (pattern: string, group: string) =>
    parse(`roles: { r: { join: "${pattern}" } }`).allows(['r'], 'join', group);
  fc.assert(
    fc.property(fc.stringMatching(/^[ab*]{1,6}$/), fc.stringMatching(/^[ab]{0,6}$/), (pattern, group) => {
      expect(joins(pattern, group)).toBe(new RegExp(`^${pattern.replaceAll('*', '.*')}$`).test(group));
    }),
    { seed: 4, numRuns: 500 },
  );
  expect(joins(`${'a*'.repeat(60)}b*`, 'a'.repeat(100_000))).toBe(false);
});

test.each([
  ['', /^policy.yaml:1: The policy is empty\. Give "roles:"/],
  ['# later\n', /:1: The policy is empty/],
  ['roles:\n', /:1: roles is empty/],
  ['version: 1\n', /roles is missing/],
  ['role:\n  a: {}', /:1: role is not a known key\. Did you mean "roles"\?/],
  ['future: x\nversion: 2\nroles: {}', /:2: version is "2"\. .*upgrade/],
  ['roles:\n  a:\n    cal: x.Y', /:3: roles\.a\.cal is not a known key\. Did you mean "call"\?/],
  ['roles:\n  a: true', /:2: roles\.a is "true"\. Give a mapping/],
  ['roles:\n  a, b: {}', /:2: roles\."a, b" is not a role/],
  ['roles:\n  a:\n    call: x.Y, x.Z', /:3: roles\.a\.call.* a list of them in brackets/],
  ['roles:\n  a:\n    write:\n      - hub@north\n      - hub', /:5: roles\.a\.write\[1\] is "hub"\. Give an address/],
  ['roles:\n  a:\n    write: space:north', /:3: .*go under "spaces"/],
  ['roles:\n  a:\n    join: group:pickers', /:3: .*like pickers/],
  ['roles:\n  a:\n    watch: [hub@north]', /:3: roles\.a\.watch is a list\. Give true or false/],
  ['roles:\n  a:\n    call: *', /:3: .*put quotes around/],
  ['roles:\n  a:\n    call: [*.open]', /:3: "\*\.open" .*put quotes around/],
  ['roles:\n  a: {}\n  a: {}', /:3: This key is given twice/],
  [
    'Esperanto\n# x\n-----BEGIN PRIVATE KEY-----\nsecret',
    /:1: This file holds a private key\. Give a policy in YAML\.$/,
  ],
  ['roles:\n\ta: {}', /:2: A tab/],
])('%j is refused in one line that says where and why', (text, message) => {
  expect(() => parse(text)).toThrow(message);
  expect(() => parse(text)).toThrow(/^policy\.yaml:\d+: [^\n]+$/);
});

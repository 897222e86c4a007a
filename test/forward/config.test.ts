import { expect, test } from 'vitest';
import { parseConfig } from '../../tools/forward/config.js';
import { messageOf } from '../../shared/base/errors.js';

const parse = (text: string) => parseConfig(text, 'f.yaml', { env: { BLANK: ' ' }, readFile: () => 'from a file\n' });
const out = (channel: string) => `routes:\n  a:\n    filter: true\n    ${channel}`;
const into = (settings: string) => `routes:\n  a:\n    fromMqtt: { broker: 'mqtt://127.0.0.1', ${settings} }`;
const mail = (settings: string) => out(`email: { server: 'smtp://127.0.0.1', from: a@localhost, ${settings} }`);
const hook = (settings: string) => out(`webhook: { url: 'http://127.0.0.1', ${settings} }`);

test.each([
  ['', 'f.yaml:1: The configuration is empty'],
  ['routes: {}', 'f.yaml:1: routes has 0 routes'],
  ['routes:\n  a b: {}', 'is not a name for a route'],
  ['routes:\n  a: { filter: true }', 'f.yaml:2: routes.a leads nowhere'],
  ['routes:\n  a: { webhook: http://127.0.0.1 }', 'has no filter'],
  ['routes:\n  a: { filter: a & b &, webhook: http://127.0.0.1 }', 'filter is refused. Bad filter at column'],
  [out('webhok: x'), 'f.yaml:4: routes.a.webhok is not a known key. Did you mean "webhook"?'],
  [out('webhook: http://{host}/hunter2'), 'has a placeholder in its host'],
  [out('webhook: http://127.0.0.1{path}'), 'has a placeholder in its host'],
  [out("webhook: '{scheme}://127.0.0.1/hunter2'"), 'is not an HTTP address'],
  [out('webhook: http://me:hunter2@127.0.0.1'), 'holds a login'],
  [out('webhook: http://127.0.0.1/hunter2/{a'), 'has a brace that is no placeholder'],
  [hook('secret: hunter2'), 'openssl rand'],
  [hook('secret: '), 'is empty'],
  [hook('secret: { env: hunter2 }'), 'names a variable that is not set'],
  [hook('secret: { env: UNSET }'), 'names the variable UNSET, which is not set'],
  [hook('secret: { env: BLANK }'), 'is empty'],
  [hook('headers: { Host: x }'), 'is not a header that a route can set'],
  [hook('headers: Bearer hunter2'), 'is not a mapping'],
  [hook('headers: { A: "hunter2\\nB: c" }'), 'a header cannot hold'],
  [hook('type: {kind}'), 'in single quotes'],
  [hook("type: '{$form}'"), 'Did you mean "$from"?'],
  [mail("to: '{who}@localhost'"), 'one address with no placeholder'],
  [mail("to: 'a@localhost, b@localhost'"), 'one address'],
  [mail('to: b@localhost, password: hunter2'), 'half a login'],
  [out("toMqtt: { broker: 'mqtt://me:hunter2@127.0.0.1', topic: a }"), 'holds a login'],
  [out("toMqtt: { broker: '127.0.0.1:1883', topic: a }"), 'Write it like mqtt://127.0.0.1:1883'],
  [out("toMqtt: { broker: 'mqtt://127.0.0.1', topic: a/+ }"), 'has a wildcard'],
  [into("topic: 'a/#/b'"), 'before its last level'],
  [into("topic: 'a/x{b}'"), 'has a level that is not'],
  [into("topic: '{a}/{a}'"), 'names an attribute twice'],
  [into("topic: '{a}', numbers: b"), 'not a level of the topic'],
  [`${into('topic: a')}\n    filter: true`, 'f.yaml:4: routes.a.filter means nothing'],
  [
    `${into('topic: a, clientId: c')}\n${into('topic: b, clientId: c').replace('routes:\n  a', '  b')}`,
    'is also that of a',
  ],
  [`retry: { first: 5 }\n${into('topic: a')}`, 'f.yaml:1: retry.first is "5". Give a time'],
])('the mistake in %j is named, and no secret with it', (text, expected) => {
  let message = '';
  try {
    parse(text);
  } catch (thrown) {
    message = messageOf(thrown);
  }
  expect(message).toContain(expected);
  expect(message).not.toContain('hunter2');
});

test('a secret in a file loses its line break, and a route has the shared retry settings but for its own', () => {
  const route = `${mail('to: b@localhost, user: u, password: { file: p }')}\n    retry: { first: 2s }`;
  expect(parse(`retry: { first: 5s, longest: 2m }\n${route}`).routes).toMatchObject([
    {
      email: { password: 'from a file', server: { port: 25 } },
      retry: { first: 2_000, longest: 120_000, giveUpAfter: 900_000 },
    },
  ]);
});

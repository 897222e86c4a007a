import { hostname } from 'node:os';
import { expect, test } from 'vitest';
import { eventually } from '../cli/shell.js';
import { mailServer } from './servers.js';
import { site, upTo, withoutRepeats } from './site.js';

const route = (server: string, more = {}) => ({
  mail: {
    filter: 'true',
    email: { server, from: 'Broker <broker@localhost>', to: 'ops@localhost', subject: '{n}', ...more },
  },
});
const refusal = (responseCode: number, message: string) => Object.assign(new Error(message), { responseCode });

test('a mail server that stops before it has said yes gets the mail again under the same Message-ID, and all the rest', async () => {
  const smtp = await mailServer({}, () => smtp.mails.length === 2 && smtp.stop());
  const { forward, publish, logs, rejected } = await site(route(smtp.url));
  await forward();
  await publish(...upTo(3).map((n) => ({ n })));
  await eventually(() => expect(JSON.stringify(logs)).toContain('ECONNREFUSED'));
  await smtp.start();
  await eventually(() => expect(smtp.mails.map(({ header }) => header('Subject'))).toEqual(['0', '1', '1', '2']));
  const ids = smtp.mails.map(({ header }) => header('Message-ID'));
  expect([ids[1], withoutRepeats(ids).length, rejected()]).toEqual([ids[2], 3, []]);
  expect(smtp.mails[0].body.trim()).toBe('{"n":0}');
});

test('event text adds no header, recipient or encoded word, and does not end the mail', async () => {
  const smtp = await mailServer();
  const { forward, publish } = await site(route(smtp.url, { text: '{n}' }));
  await forward();
  const word = '=?utf-8?Q?a=0D=0Ab?=';
  await publish({ n: 'hi\r\nBcc: other@localhost\r\n.\r\nQUIT' }, { n: word });
  await eventually(() => expect(smtp.mails).toHaveLength(2));
  const [first, second] = smtp.mails;
  expect([first.to, first.header('Bcc')]).toEqual([['ops@localhost'], undefined]);
  expect(first.header('Subject')).toBe('hi Bcc: other@localhost . QUIT');
  expect(first.body).toContain('\r\n.\r\nQUIT');
  expect(second.header('Subject')).toBe(`=?UTF-8?B?${btoa(word)}?=`);
});

test('a deferred recipient gets the mail later, the others get it once, and an unknown one is put on record', async () => {
  let deferrals = 1;
  const smtp = await mailServer({
    onRcptTo({ address }, _, done) {
      if (address === 'gone@localhost') done(refusal(550, 'No such user'));
      else done(address === 'late@localhost' && deferrals-- > 0 ? refusal(451, 'Later') : undefined);
    },
  });
  const { forward, publish, rejected } = await site(
    route(smtp.url, { to: ['ops@localhost', 'late@localhost', 'gone@localhost'] }),
  );
  await forward();
  await publish({ n: 1 });
  await eventually(() =>
    expect(rejected()).toMatchObject([{ reason: expect.stringContaining('gone@localhost: 550') }]),
  );
  expect(smtp.mails.map(({ to }) => to)).toEqual([['ops@localhost'], ['late@localhost']]);
});

test('a refused login loses nothing, and a server that repeats the password does not get it into the log', async () => {
  let refusals = 1;
  let senderRefusals = 1;
  const smtp = await mailServer({
    authOptional: false,
    onAuth: ({ password }, _, done) =>
      refusals-- > 0 ? done(refusal(535, `Not ${btoa(password!)}`)) : done(null, { user: password }),
    onMailFrom: (_, { user }, done) => done(senderRefusals-- > 0 ? refusal(550, `Not with ${user}`) : undefined),
  });
  const { forward, publish, logs } = await site(route(smtp.url, { user: 'broker', password: { env: 'PASS' } }), {
    PASS: 'tomatoes',
  });
  await forward();
  await publish({ n: 1 });
  await eventually(() => expect(smtp.mails).toHaveLength(1));
  expect(JSON.stringify(logs)).toMatch(/refused the login \(535\).*Not with \[secret\]/);
  for (const form of ['tomatoes', btoa('tomatoes')]) expect(JSON.stringify(logs)).not.toContain(form);
});

test('a mail on which the server always hangs up is set aside, and the next goes out', async () => {
  const smtp = await mailServer({}, () => smtp.mails.at(-1)!.header('Subject') === 'bad' && smtp.hangUp());
  const { forward, publish, rejected } = await site({
    mail: { ...route(smtp.url).mail, retry: { giveUpAfter: '1ms' } },
  });
  await forward();
  await publish({ n: 'bad' }, { n: 'good' });
  await eventually(() => expect(smtp.mails.map(({ header }) => header('Subject'))).toEqual(['bad', 'bad', 'good']));
  expect(rejected()).toMatchObject([{ attributes: { n: 'bad' } }]);
});

test.each([
  [554, '5.7.1 <broker@localhost>: Sender address rejected: Access denied'],
  [550, '5.1.0 <broker@localhost>: Sender address rejected: User unknown in local recipient table'],
  [450, '4.1.8 <broker@localhost>: Sender address rejected: Domain not found'],
  [504, '5.5.2 <gateway>: Helo command rejected: need fully-qualified hostname'],
  [550, 'Sender verify failed'],
])('a sender that is refused at RCPT TO with %i %s loses no event', async (code, text) => {
  let refusals = 6;
  const smtp = await mailServer({ onRcptTo: (_, __, done) => done(refusals-- > 0 ? refusal(code, text) : undefined) });
  const { mail } = route(smtp.url, { to: ['ops@localhost', 'desk@localhost', 'ops@LOCALHOST'] });
  const { forward, publish, rejected } = await site({ mail: { ...mail, retry: { giveUpAfter: '1ms' } } });
  await forward();
  await publish({ n: 1 }, { n: 2 });
  await eventually(() => expect(smtp.mails.map(({ header }) => header('Subject'))).toEqual(['1', '2']));
  expect([smtp.mails[0].to, rejected()]).toEqual([['ops@localhost', 'desk@localhost'], []]);
});

test('an only recipient whom the server does not know is put on record', async () => {
  const smtp = await mailServer({ onRcptTo: (_, __, done) => done(refusal(550, '5.1.1 User unknown')) });
  const { forward, publish, rejected } = await site(route(smtp.url));
  await forward();
  await publish({ n: 1 });
  await eventually(() => expect(rejected()).toMatchObject([{ reason: expect.stringContaining('550 5.1.1') }]));
});

test('EHLO gives the name that is set, or else a full host name or the address of the connection', async () => {
  const names = new Set<string>();
  const smtp = await mailServer({
    onMailFrom: (_, { hostNameAppearsAs }, done) => (names.add(hostNameAppearsAs), done()),
  });
  const { forward, publish } = await site({
    named: route(smtp.url, { ehlo: 'gateway.example.com' }).mail,
    numbered: route(smtp.url, { ehlo: '2001:db8::7' }).mail,
    unset: route(smtp.url).mail,
  });
  await forward();
  await publish({ n: 1 });
  const own = hostname().includes('.') ? hostname().toLowerCase() : '[127.0.0.1]';
  await eventually(() => expect(names).toEqual(new Set(['gateway.example.com', '[ipv6:2001:db8::7]', own])));
  const injected = await site(route(smtp.url, { ehlo: 'a\r\nRSET' }));
  await expect(injected.forward()).rejects.toThrow(/ehlo .* Give a host name/);
});

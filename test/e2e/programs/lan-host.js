// Runs the functions that a test sends it, one to a line, inside the test's network namespace. It ends by itself
// when its input does, unless something was left open.
import assert from 'node:assert';
import { readlinkSync } from 'node:fs';
import { createInterface } from 'node:readline';

const namespaceOf = (pid) => readlinkSync(`/proc/${pid}/ns/net`);
assert.notEqual(namespaceOf('self'), namespaceOf(process.ppid), "Nothing may multicast on the machine's network.");

const tools = {
  kept: {},
  connect: async (options) => (await import('esperanto-broker')).connect(options),
  startMediator: async (options) => (await import('esperanto-broker/mediator')).startMediator(options),
  multicastDns: async (address) => (await import('multicast-dns')).default({ interface: address, bind: '0.0.0.0' }),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { source, argument } = JSON.parse(line);
  const outcome = await (async () => (0, eval)(source)(tools, argument))().then(
    (value) => ({ value }),
    ({ code, message }) => ({ error: { code, message } }),
  );
  console.log(JSON.stringify(outcome));
}

// Echoes 8 MB through a mediator on loopback, in datagrams for Ethernet, and prints what the kernel counted.
// Usage: node bulk-echo.js FOLDER
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { connect, defineInterface, wire } from 'esperanto-broker';
import { startMediator } from 'esperanto-broker/mediator';

const Echo = defineInterface('test.Echo', {
  echo: { kind: 'reqres', in: { data: wire.octets }, returns: wire.octets },
});
const limits = { datagramBytes: 1_452 };
const mediator = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: process.argv[2], limits });
const device = await connect({ id: 'robot@north', mediators: [mediator.address], limits });
await device.serve(Echo, 'echo', { echo: ({ data }) => data });
const data = randomBytes(8_000_000);
const isSame = data.equals(await device.stub(Echo, 'robot@north/echo').echo({ data }));
await device.close();
await mediator.close();

const lines = readFileSync('/proc/net/snmp', 'utf8').split('\n');
function counted(protocol, name) {
  const [names, values] = lines.filter((line) => line.startsWith(`${protocol}:`)).map((line) => line.split(' '));
  return Number(values[names.indexOf(name)]);
}
const [sends, receives] = ['OutDatagrams', 'InDatagrams'].map((name) => counted('Udp', name));
console.log(JSON.stringify({ isSame, sends, receives, split: counted('Ip', 'FragOKs') }));

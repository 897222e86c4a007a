// A realm, a mediator, four vans and the page's back end, until it is stopped. Usage: node run.js [PORT]
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { startMediator } from 'esperanto-broker/mediator';
import { openRealm } from 'esperanto-broker/realm';

const VANS = [
  { id: 'van-1@town', driver: 'Amara', from: { east: 1, south: 1 }, to: { east: 5, south: 7 } },
  { id: 'van-2@town', driver: 'Bo', from: { east: 11, south: 7 }, to: { east: 2, south: 5 } },
  { id: 'van-3@town', driver: 'Chiara', from: { east: 6, south: 2 }, to: { east: 10, south: 6 } },
  { id: 'van-4@town', driver: 'Dev', from: { east: 7, south: 5 }, to: { east: 3, south: 2 } },
];

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
const folder = mkdtempSync(join(tmpdir(), 'esperanto-dispatch-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit());

const esperanto = (...words) =>
  execFileSync(process.execPath, [beside('../../dist/bundle/esperanto.js'), ...words], { cwd: folder });
esperanto('compile', beside('fleet.eidl'), '--out', beside('gen'), '--target', 'js');
esperanto('realm', 'init', 'realm');
esperanto('realm', 'issue', 'realm', '--mediator', 'town', '--out', 'town.pem');
const realm = openRealm(join(folder, 'realm'));

const server = createServer().listen(Number(process.argv[2] ?? 8080), '127.0.0.1');
await once(server, 'listening');
const origin = `http://127.0.0.1:${server.address().port}`;
const credentials = join(folder, 'town.pem');
const mediator = await startMediator({ credentials, listen: '127.0.0.1:0', data: folder, allowOrigin: origin });

const define = { MEDIATOR: JSON.stringify(mediator.address) };
const { outputFiles } = await build({
  entryPoints: [beside('page.js')],
  bundle: true,
  format: 'esm',
  define,
  write: false,
});
const files = new Map([
  ['/', ['text/html', readFileSync(beside('index.html'))]],
  ['/page.css', ['text/css', readFileSync(beside('page.css'))]],
  ['/page.js', ['text/javascript', outputFiles[0].contents]],
]);

async function answer(request) {
  if (request.url !== '/credentials') return files.get(request.url);
  // A real back end looks at the session here, and takes the id and the roles from who is signed in.
  if (request.headers.origin !== origin) return undefined;
  return ['text/plain', await realm.issue({ device: 'desk@town', publicKey: await text(request), valid: 600_000 })];
}

server.on('request', async (request, response) => {
  const [type, body] = (await answer(request).catch(console.error)) ?? [];
  if (type === undefined) response.writeHead(404).end();
  else response.writeHead(200, { 'content-type': `${type}; charset=utf-8` }).end(body);
});
console.log(`Open ${origin}`);

// This imports the code that was generated above.
const { drive } = await import('./van.js');
const issueTo =
  (device) =>
  ({ publicKey }) =>
    realm.issue({ device, publicKey });
await Promise.all(VANS.map((van) => drive({ ...van, mediators: [mediator.address], credentials: issueTo(van.id) })));

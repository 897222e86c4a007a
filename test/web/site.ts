import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, mkdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer as createHttpServer, type RequestListener } from 'node:http';
import { connect, createServer, type Socket } from 'node:net';
import { extname, join } from 'node:path';
import { build } from 'esbuild';
import type { Browser, Page } from 'puppeteer-core';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished } from 'vitest';
import { BROWSERS } from '../support/browser.js';
import { COMMAND, ROOT } from '../support/paths.js';
import { scratchFolder } from '../support/scratch.js';

const TYPES = { '.html': 'text/html; charset=utf-8', '.js': 'text/javascript' };

/** A project with what npm would install of the package for a page, and the warehouse's generated code. */
export function project(files: Record<string, string>, { target = 'js', atEnd = onTestFinished } = {}) {
  const folder = scratchFolder(atEnd);
  const installed = join(folder, 'node_modules/esperanto-broker');
  const isWanted = (path: string) => statSync(path).isDirectory() || /\.d\.ts$|bundle.browser\.js$/.test(path);
  for (const part of target === 'ts' ? ['bundle', 'device', 'shared'] : ['bundle'])
    cpSync(join(ROOT, 'dist', part), join(installed, 'dist', part), { recursive: true, filter: isWanted });
  cpSync(join(ROOT, 'package.json'), join(installed, 'package.json'));
  mkdirSync(join(folder, 'node_modules/@bufbuild'));
  // The declarations mention these two of its dependencies.
  for (const name of ['@bufbuild/protobuf', 're2js'])
    symlinkSync(join(ROOT, 'node_modules', name), join(folder, 'node_modules', name));
  for (const [name, text] of Object.entries({ 'package.json': '{ "type": "module" }', ...files }))
    writeFileSync(join(folder, name), text);
  const source = join(ROOT, 'examples/warehouse/warehouse.eidl');
  execFileSync(process.execPath, [COMMAND, 'compile', source, '--out', 'gen', '--target', target], { cwd: folder });
  return folder;
}

export const pageOf = (script: string) =>
  `<!doctype html><title>Test</title><script type="module" src="${script}"></script>`;

export const filesIn =
  (folder: string): RequestListener =>
  ({ url }, response) => {
    const path = join(folder, url === '/' ? 'index.html' : url);
    if (!existsSync(path)) response.writeHead(404).end();
    else response.writeHead(200, { 'content-type': TYPES[extname(path)] }).end(readFileSync(path));
  };

/** Resolves to its origin. That is new each time, and so is what a browser stores for it. */
export async function serveHttp(listener: RequestListener) {
  const server = createHttpServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** The way from a browser to a mediator, which a test can cut. */
export async function lineTo(address: string) {
  const [host, port] = address.split(':');
  const sockets = new Set<Socket>();
  let state: 'up' | 'cut' | 'deaf' = 'up';
  const server = createServer((near) => {
    if (state === 'cut') return near.destroy();
    const far = connect(Number(port), host);
    for (const [socket, other] of [
      [near, far],
      [far, near],
    ])
      sockets.add(socket.on('error', () => {}).on('close', () => other.destroy()));
    near.pipe(far).on('data', (bytes) => state === 'deaf' || near.write(bytes));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const cut = () => {
    state = 'cut';
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => (cut(), void server.close()));
  return {
    url: `ws://127.0.0.1:${server.address().port}/esperanto`,
    cut,
    /** What the browser sends still arrives, but it hears nothing. */
    deafen: () => void (state = 'deaf'),
    mend: () => void (state = 'up'),
  };
}

export interface Stage {
  readonly name: string;
  readonly launch: (typeof BROWSERS)[number]['launch'];
  /** Serves a page that has the package's exports and the generated code as globals. */
  readonly files: RequestListener;
  /** A tab, which must end the test with no uncaught error. */
  open(url: string): Promise<Page>;
}

export function inEachBrowser(define: (stage: Stage) => void) {
  describe.for(BROWSERS)('in $name', ({ name, obstacle, launch }) => {
    const tidying = [];
    let browser: Browser;
    let folder: string;
    beforeEach(({ skip }) => (obstacle ? skip(obstacle) : undefined));
    beforeAll(async () => {
      if (obstacle) return;
      const script = `import * as broker from 'esperanto-broker'; import * as warehouse from './gen/warehouse.js';
        Object.assign(globalThis, broker, warehouse);`;
      const files = { 'index.html': pageOf('out.js'), 'other.html': '<title>Other</title>', 'page.js': script };
      folder = project(files, { atEnd: (tidy) => tidying.push(tidy) });
      await build({ absWorkingDir: folder, entryPoints: ['page.js'], bundle: true, minify: true, outfile: 'out.js' });
      browser = await launch();
    });
    afterAll(async () => {
      await browser?.close();
      for (const tidy of tidying) tidy();
    });
    define({
      name,
      launch,
      files: (request, response) => filesIn(folder)(request, response),
      async open(url) {
        const page = await browser.newPage();
        const errors = [];
        // Firefox reports a failed WebSocket in the same way.
        page.on(
          'pageerror',
          ({ message }) => /^Firefox can.t|was interrupted while/.test(message) || errors.push(message),
        );
        onTestFinished(async () => {
          if (!page.isClosed()) await page.close();
          expect(errors).toEqual([]);
        });
        await page.goto(url);
        return page;
      },
    });
  });
}

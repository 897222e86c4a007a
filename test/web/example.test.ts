import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { blocksOf } from '../support/manual.js';
import { freePort } from '../support/nginx.js';
import { COMMAND, ROOT } from '../support/paths.js';
import { startNode, startProgram } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import { inEachBrowser } from './site.js';

inEachBrowser(({ open }) => {
  test("the dispatcher's orders outlast a reload while offline, go once, and stay text", async () => {
    const example = startNode('examples/dispatch/run.js', '0');
    const origin = (await example.firstLine()).replace('Open ', '');
    const page = await open(origin);
    const textsOf = (selector: string) => page.$$eval(selector, (all) => all.map(({ textContent }) => textContent));
    await expect.poll(() => textsOf('.marker text')).toHaveLength(4);

    const message = '<img src=x onerror="alert(1)"> & ĉ';
    await page.click('#offline');
    await page.click('[value="van-1@town"]');
    await page.type('[name=text]', `${message}\n`);
    await page.click('#map');
    await page.click('#map', { offset: { x: 5, y: 5 } });
    const titles = ['van-1: Go to A1', 'van-1: Go to G5', `van-1: ${message}`];
    // A reload that comes before an order is committed loses it, as a crash would.
    await page.evaluate(async () => {
      const database = await new Promise((done) => (indexedDB.open('esperanto:desk@town:orders').onsuccess = done));
      await new Promise((done) => (database.target.result.transaction('records').oncomplete = () => done()));
    });
    await page.reload();
    await expect.poll(() => textsOf('#orders strong')).toEqual(titles);
    expect(await textsOf('#status, #orders .badge')).toEqual(['Offline', 'Waiting', 'Waiting', 'Waiting']);

    await page.click('#offline');
    const outcomes = ['Online', 'Refused', 'Done', 'Done'];
    await expect.poll(() => textsOf('#status, #orders .badge')).toEqual(outcomes);
    const second = await open(origin);
    await expect.poll(() => textsOf('#status')).toEqual(['Open in another tab']);
    await expect.poll(() => second.$eval('#orders', ({ textContent }) => textContent)).toContain('Amara: Understood.');
    expect(example.lines().slice(1)).toEqual([`Amara reads ${JSON.stringify(message)}`]);
  });

  test("the guide's page calls the van, also for clicks made while the mediator was down", async () => {
    const folder = scratchFolder();
    const ports = { 7400: await freePort(), 7480: await freePort() };
    const blocks = blocksOf('docs/guides/browser.md').map(({ text, ...block }) => ({
      ...block,
      text: text.replace(/7400|7480/g, (port) => ports[port]),
    }));
    mkdirSync(join(folder, 'node_modules'));
    symlinkSync(ROOT, join(folder, 'node_modules/esperanto-broker'));
    writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
    for (const { file, text } of blocks) if (file) writeFileSync(join(folder, file), text);
    const programs = { esperanto: COMMAND, esbuild: join(ROOT, 'node_modules/.bin/esbuild'), node: process.execPath };
    async function type(line: string) {
      const [program, ...words] = line.replace(/^npx | &$/g, '').split(' ');
      if (words[0] === 'mediator')
        words.push('--listen', `127.0.0.1:${ports[7400]}`, '--federation', '127.0.0.1:0', '--admin', '127.0.0.1:0');
      const running = startProgram(programs[program], words, folder);
      if (line.endsWith('&')) await running.firstLine();
      else expect(await running.exited).toMatchObject({ code: 0 });
      return { ...running, line };
    }
    const jobs = [];
    for (const line of blocks.flatMap(({ language, text }) => (language === 'sh' ? text.trim().split('\n') : [])))
      jobs.push(await type(line));
    const [mediator, backEnd] = jobs.filter(({ line }) => line.endsWith('&'));

    const page = await open(`http://127.0.0.1:${ports[7480]}`);
    const shown = () => page.$eval('p', ({ textContent }) => textContent);
    await expect.poll(shown).toBe('connected');
    await mediator.stop();
    await expect.poll(shown).not.toBe('connected');
    await page.evaluate(() => Promise.all([1, 2].map(document.querySelector('button').onclick)));
    await page.reload();
    await type(mediator.line);
    await expect.poll(() => backEnd.lines().slice(1)).toEqual(Array(2).fill('desk@north: Back to the depot'));
  });
});

import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { createNamespace } from './namespaces.js';
import { ROOT } from './paths.js';
import { startProgram } from './processes.js';

const PACKED = '/path/to/esperanto-broker-0.1.0.tgz';
/** Compiling C++ beside other tests takes minutes. */
const PATIENT = { timeout: 300_000 };

export function blocksOf(page: string) {
  const blocks = readFileSync(join(ROOT, page), 'utf8').matchAll(/^```(\w+)(?: file=(\S+))?\n(.*?)^```$/gms);
  return [...blocks].map(([, language, file, text]) => ({ language, file, text }));
}

/**
 * One shell in `folder`, with job control, in a network namespace where the manual's ports are free. Its own process
 * namespace ends every job with it.
 */
export async function openShell(folder: string) {
  const { enter, ip } = await createNamespace(onTestFinished);
  ip('link set lo up');
  const bash = ['unshare', '--pid', '--fork', '--kill-child', 'bash', '--norc', '-s'];
  const shell = startProgram('nsenter', [...enter, ...bash], folder);
  const printed = () => `${shell.lines().join('\n')}\n${shell.stderr()}`;
  const sees = (text: string) => expect.poll(printed, PATIENT).toContain(text);
  let typed = 0;
  async function type(line: string) {
    const mark = `[command ${++typed} ended with`;
    // A job that shared the shell's input could make it non-blocking, which ends the shell.
    shell.child.stdin.write(`{ ${line}\n} </dev/null\necho "${mark} $?]"\n`);
    await sees(mark);
    expect(printed()).toContain(`${mark} 0]`);
  }
  await type('set -m');
  return { type, sees };
}

/** Does as a page says: saves its files, types its commands, and waits for the output that it shows. */
export async function followPage(page: string, folder: string, install?: () => unknown) {
  const shell = await openShell(folder);
  for (const { language, file, text } of blocksOf(page)) {
    const lines = text.trimEnd().split('\n');
    if (file !== undefined) writeFileSync(join(folder, file), text);
    else if (language === 'text') for (const line of lines) await shell.sees(line);
    else if (language !== 'sh') throw new Error(`A block of ${language} in ${page} names no file, so nothing runs it.`);
    else {
      for (const line of lines) {
        await (install && line.includes(PACKED) ? install() : shell.type(line));
        // A reader sees this line before typing the next.
        const [, domain] = /esperanto mediator --domain (\w+)/.exec(line) ?? [];
        if (domain !== undefined) await shell.sees(`Mediator ${domain} is ready`);
      }
    }
  }
  return shell;
}

export async function followReadme(folder: string, install: () => unknown) {
  const shell = await followPage('README.md', folder, install);
  await shell.type('node calls.js');
  await shell.sees('{ returnValue: 41, shelf: { x: 3, y: 8 } }');
}

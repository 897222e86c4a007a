import { EventEmitter } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough, Writable } from 'node:stream';
import { Command } from 'commander';
import { expect, onTestFinished, vi } from 'vitest';
import { reportFailure } from '../../tools/cli/terminal.js';
import { addShellCommands } from '../../tools/cli/shell/commands.js';
import { startMediator } from '../../mediator/index.js';
import { connectDevice } from '../support/devices.js';
import { scratchFolder } from '../support/scratch.js';

export const eventually = (check: () => unknown) => vi.waitFor(check, { timeout: 30_000, interval: 5 });

/** Runs a shell tool in this process. After `pipeTakes` writes, its stdout is a closed pipe. */
export function startTool(args: string[], { env = {}, pipeTakes = Infinity, isTTY = false } = {}) {
  const output = { stdout: '', stderr: '' };
  const sink = (name: 'stdout' | 'stderr', room: number) =>
    new Writable({
      write(chunk, _encoding, done) {
        if (room-- <= 0) return done(Object.assign(new Error('write EPIPE'), { code: 'EPIPE' }));
        output[name] += chunk;
        done();
      },
    }).on('error', () => {});
  const streams = { stdin: new PassThrough(), stdout: sink('stdout', pipeTakes), stderr: sink('stderr', Infinity) };
  Object.assign(streams.stderr, { isTTY });
  const terminal = Object.assign(new EventEmitter(), streams, { env, exitCode: 0 });
  const program = new Command().exitOverride().configureOutput({ writeErr: (text) => (output.stderr += text) });
  addShellCommands(program, terminal);
  const exited = program
    .parseAsync(args, { from: 'user' })
    .then(
      () => terminal.exitCode,
      (thrown) => reportFailure(thrown, terminal.stderr),
    )
    .then((code) => ({ code, ...output }));
  onTestFinished(async () => {
    terminal.emit('SIGTERM');
    await exited;
  });
  return {
    exited,
    output,
    stdin: terminal.stdin,
    subscribed: () => eventually(() => expect(output.stderr).toContain('Subscribed')),
    interrupt: () => (terminal.emit('SIGINT'), exited),
  };
}

export const recordsIn = ({ stdout }: { stdout: string }) =>
  stdout
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));

export function fileOf(name: string, contents: string | Uint8Array) {
  const path = join(scratchFolder(), name);
  writeFileSync(path, contents);
  return path;
}

/** A real mediator of `north`, and the tools pointed at it. */
export async function shell(options = {}) {
  const mediator = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder(), ...options });
  onTestFinished(() => mediator.close());
  const env = { ESPERANTO_MEDIATOR: mediator.address, ESPERANTO_CONNECT_TIMEOUT: '30s' };
  const start = (args: string[], more = {}) => startTool(args, { env, ...more });
  return {
    mediator,
    start,
    run: (...args: string[]) => start(args).exited,
    pipe(input: string | Uint8Array, ...args: string[]) {
      const tool = start(args);
      tool.stdin.end(input);
      return tool.exited;
    },
    device: (id: string) => connectDevice(id, mediator.address),
  };
}

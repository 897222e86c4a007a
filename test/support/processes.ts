import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { onTestFinished } from 'vitest';
import { COMMAND, ROOT } from './paths.js';
import { scratchFolder } from './scratch.js';

/** Whether a simulation lasts long enough to print these depends on the machine. */
const SIM_PROGRESS = /^(?:Connecting|Simulating|Waiting for the last calls): \d.*\n/gm;

/** A test's process ends before V8 has earned back what it spends on inlining. */
const BRIEF_NODE = [process.execPath, '--no-turbo-inlining'];

/**
 * Starts a program, collects what it prints, and kills it if it outlives the test.
 * A concurrent test passes its own `atEnd`.
 */
export function startProgram(program: string, args: string[], cwd = ROOT, atEnd = onTestFinished) {
  // The developer's own settings must not reach the command under test.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('ESPERANTO_')));
  const [first, ...rest] = [program, ...args].flatMap((word) => (word === process.execPath ? BRIEF_NODE : word));
  const child = spawn(first, rest, { cwd, env });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));

  let hasExited = false;
  const exited = once(child, 'close').then(([code, signal]) => {
    hasExited = true;
    return { code, signal, ...output, stderr: output.stderr.replace(SIM_PROGRESS, '') };
  });
  atEnd(async () => {
    child.kill('SIGKILL');
    await exited;
  });

  const lines = () => output.stdout.split('\n').slice(0, -1);
  return {
    child,
    exited,
    /** The complete lines on stdout so far. */
    lines,
    stderr: () => output.stderr,
    async firstLine() {
      while (lines().length === 0) {
        if (hasExited) throw new Error(`${args.join(' ')} ended before it was ready:\n${output.stderr}`);
        await Promise.race([once(child.stdout, 'data'), exited]);
      }
      return lines()[0];
    },
    stop(signal: NodeJS.Signals = 'SIGTERM') {
      child.kill(signal);
      return exited;
    },
  };
}

export const startNode = (...args: string[]) => startProgram(process.execPath, args);

/** Runs the `esperanto` command to its end. */
export const esperanto = (...args: string[]) => startNode(COMMAND, ...args).exited;

/** Runs `esperanto mediator` on loopback, and resolves when it is ready. */
export async function startMediatorProcess(domain: string, { join = '', config = '', data = scratchFolder() } = {}) {
  const flags = ['--domain', domain, '--listen', '127.0.0.1:0', '--data', data, '--json'];
  if (config) flags.push('--config', config);
  const running = startNode(COMMAND, 'mediator', ...flags, ...(join ? ['--join', join] : []));
  const ready: { domain: string; address: string; federation: string; admin: string } = JSON.parse(
    await running.firstLine(),
  );
  return { ...running, ...ready, data, health: async () => (await fetch(`http://${ready.admin}/healthz`)).json() };
}

/** One mediator process for each domain, all joined through the first. */
export async function startFederationWith({ config = '' }, firstDomain: string, ...otherDomains: string[]) {
  const first = await startMediatorProcess(firstDomain, { config });
  const others = otherDomains.map((domain) => startMediatorProcess(domain, { join: first.federation, config }));
  return [first, ...(await Promise.all(others))];
}

export const startFederation = (first: string, ...others: string[]) => startFederationWith({}, first, ...others);

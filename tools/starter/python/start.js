// Runs the whole fleet in one terminal, until Ctrl-C or until one part ends.
import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';

const { scripts } = JSON.parse(readFileSync('package.json', 'utf8'));
const parts = ['mediator', 'server', 'agent', 'van'].map((name) =>
  spawn(`exec ${scripts[name]}`, { shell: true, stdio: 'inherit' }),
);

function stop(code) {
  process.exitCode ??= code;
  for (const part of parts) part.kill();
}

for (const part of parts) part.once('exit', (code) => stop(code ?? 1));
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stop(0));

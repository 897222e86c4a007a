import { execFileSync } from 'node:child_process';
import { COMMAND, ROOT } from './paths.js';

const INTERFACES = [
  ['idl/my-service.eidl', 'test/e2e/gen'],
  ['examples/warehouse/warehouse.eidl', 'examples/warehouse/gen'],
  ['examples/rollout/fleet.eidl', 'examples/rollout/gen'],
  ['examples/scanner/parcels.eidl', 'examples/scanner/gen'],
  ['idl/measure.eidl', 'test/bench/gen'],
  ['test/bench/journal.eidl', 'test/bench/gen'],
];

/** Global setup: the end-to-end tests call through code that the built command has just generated. */
export default function compileInterfaces() {
  for (const [source, out] of INTERFACES) {
    execFileSync(process.execPath, [COMMAND, 'compile', source, '--out', out, '--target', 'js'], { cwd: ROOT });
  }
}

// npm run bench:compile
// Times compile() on files of two sizes, from reading to generated text. Each run has a fresh process, as a user's has.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { compile, formatDiagnostic } from '../../dist/compiler/index.js';
import { percentile } from './measure.js';

const LINE_COUNTS = [5_000, 50_000];
const ROUNDS = 5;
const LINES_PER_MODULE = 25;

/** Each module uses the one before, so that names are looked up across the whole file. */
const moduleText = (n) => `module m${n} {
  const long SLOTS = CAPACITY * 2 + ${n % 7};
  enum State { IDLE, BUSY, BROKEN };
  /// A place on floor ${n}.
  struct Position {
    @key string<32> zone;
    double x, y;
    @optional ${n > 0 ? `m${n - 1}::State` : 'State'} neighbour;
    octet tag[SLOTS];
  };
  typedef sequence<Position, SLOTS> Route;
  union Reading switch (State) {
    case IDLE: long waited;
    case BUSY: Route route;
    default: string reason;
  };
  exception Blocked { Position at; };
  interface Robot {
    readonly attribute State current;
    Reading go(in Route route, out double metres) raises (Blocked);
    oneway void report(in map<string, double> levels);
    notify void alarm(in string zone);
    solres void locate(out Position at);
  };
};
`;

function timeOnce(path) {
  const [startMs, startCpu] = [performance.now(), process.cpuUsage()];
  const { ok, outputs, diagnostics } = compile([path], { defines: { CAPACITY: '8' } });
  const [wallMs, { user, system }] = [performance.now() - startMs, process.cpuUsage(startCpu)];
  assert(ok, diagnostics.map(formatDiagnostic).join('\n'));
  console.log(JSON.stringify({ wallMs, cpuMs: (user + system) / 1_000, files: outputs.length }));
}

function compareSizes(folder) {
  const sizes = LINE_COUNTS.map((lines) => ({ lines, path: join(folder, `${lines}.idl`), runs: [] }));
  for (const { lines, path } of sizes) {
    writeFileSync(path, Array.from({ length: lines / LINES_PER_MODULE }, (_, n) => moduleText(n)).join(''));
  }
  for (let round = 0; round < ROUNDS; round++) {
    for (const { lines, path, runs } of sizes) {
      runs.push(
        JSON.parse(execFileSync(process.execPath, [fileURLToPath(import.meta.url), path], { encoding: 'utf8' })),
      );
      assert.equal(runs.at(-1).files, lines / LINES_PER_MODULE);
    }
  }

  const median = ({ runs }, key) =>
    percentile(
      runs.map((run) => run[key]),
      50,
    );
  console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0].model}; the median of ${ROUNDS} runs`);
  for (const size of sizes) {
    const [wallMs, cpuMs] = ['wallMs', 'cpuMs'].map((key) => median(size, key).toFixed(0));
    console.log(`${size.lines.toLocaleString('en').padStart(7)} lines  ${wallMs} ms, ${cpuMs} ms of CPU`);
  }
  const [wall, cpu] = ['wallMs', 'cpuMs'].map((key) => (median(sizes[1], key) / median(sizes[0], key)).toFixed(1));
  console.log(`${'ratio'.padStart(13)}  ${wall}, ${cpu} in CPU`);
}

if (process.argv[2]) timeOnce(process.argv[2]);
else {
  const folder = mkdtempSync(join(tmpdir(), 'bench-compile-'));
  try {
    compareSizes(folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

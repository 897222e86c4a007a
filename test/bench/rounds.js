// What suites share: taking turns, and turning rows into targets.
import { percentile } from './measure.js';
import { Missing } from './servers.js';

/** With `--only`, a setup runs if its name holds one of the words. */
const isChosen = (name, only) => !only || only.some((word) => name.toLowerCase().includes(word));

/**
 * Starts the setups, then has them take turns, so that a change in the machine's load falls on all of them.
 * A setup is `{ name, start }`. `start()` throws `Missing`, or resolves to `{ round, finish? }`; `round()` resolves to
 * `{ [label]: number }`, `units` gives each label's unit, and `finish()` checks what could not be checked on the way.
 * Resolves to a row for each setup. Unless `warmUp` is false, one more round runs first and is discarded.
 */
export async function interleave(setups, units, { rounds, only, warmUp = true }) {
  const rows = [];
  const running = [];
  for (const { name, start } of setups.filter(({ name }) => isChosen(name, only))) {
    const row = { setup: name, figures: {} };
    rows.push(row);
    try {
      running.push({ row, ...(await start()) });
    } catch (error) {
      if (!(error instanceof Missing)) throw error;
      row.missing = error.message;
    }
  }
  if (warmUp) for (const { round } of running) await round();
  for (let count = 0; count < rounds; count++) {
    for (const { row, round } of running) {
      const result = await round();
      for (const [label, unit] of Object.entries(units).filter(([label]) => Number.isFinite(result[label]))) {
        (row.figures[label] ??= { unit, values: [] }).values.push(result[label]);
      }
    }
  }
  for (const { finish } of running) await finish?.();
  return rows;
}

/** Undefined if the setup did not run. */
export function medianOf(rows, setup, label) {
  const figure = rows.find((row) => row.setup === setup)?.figures[label];
  return figure && percentile(figure.values, 50);
}

/** The median of `ours` over that of `theirs`, as part of a target: `{ measure, atLeast, ...ratio(...) }`. */
export function ratio(rows, label, ours, theirs) {
  const absent = [ours, theirs].find((setup) => medianOf(rows, setup, label) === undefined);
  if (absent) return { unit: '×', missing: `${absent} did not run` };
  return { unit: '×', value: medianOf(rows, ours, label) / medianOf(rows, theirs, label) };
}

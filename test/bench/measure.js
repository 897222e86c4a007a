// Timing and statistics. Nothing here knows which system it measures.
import { createInterface } from 'node:readline';

export const IN_FLIGHT = 256;

/** By nearest rank, so the result is always a value that was measured. */
export function percentile(values, percent) {
  return values.toSorted((a, b) => a - b)[Math.ceil((values.length * percent) / 100) - 1];
}

/** One call at a time. */
async function measureRoundTrip(call, durationMs) {
  const timesUs = [];
  const endMs = performance.now() + durationMs;
  do {
    const startMs = performance.now();
    await call();
    timesUs.push((performance.now() - startMs) * 1_000);
  } while (performance.now() < endMs);
  return { calls: timesUs.length, p50Us: percentile(timesUs, 50), p99Us: percentile(timesUs, 99) };
}

/** Each call that ends is replaced at once. */
async function measureThroughput(call, durationMs, inFlight = IN_FLIGHT) {
  let calls = 0;
  const startMs = performance.now();
  async function keepCalling() {
    do {
      await call();
      calls++;
    } while (performance.now() - startMs < durationMs);
  }
  await Promise.all(Array.from({ length: inFlight }, keepCalling));
  return { calls, callsPerSecond: calls / ((performance.now() - startMs) / 1_000) };
}

/** The life of a child process: says that it is ready, then measures `callerFor(bytes)` for each line on stdin. */
export async function answerRequests(callerFor) {
  console.log(JSON.stringify({ ready: true }));
  for await (const line of createInterface({ input: process.stdin })) {
    const { bytes, inFlight, ms } = JSON.parse(line);
    const measure = inFlight === 1 ? measureRoundTrip : measureThroughput;
    console.log(JSON.stringify(await measure(callerFor(bytes), ms, inFlight)));
  }
  // Stdin has closed, so the run is over, however it ended.
  process.exit();
}

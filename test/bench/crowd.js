import { createInterface } from 'node:readline';

/** A suite's size, which the environment can lower for a quick try. */
export function sizeFrom(variable, usual) {
  const text = process.env[variable]?.trim() || `${usual}`;
  if (/^[1-9]\d{0,5}$/.test(text)) return Number(text);
  throw new Error(`${variable} is "${text}". Give a whole number from 1 to 999999, like ${usual}.`);
}

/** Calls `start` with each number below `count`, `atOnce` at a time, and resolves to the results. */
export async function startMany(count, atOnce, start) {
  const results = [];
  let next = 0;
  async function keepStarting() {
    for (let number = next++; number < count; number = next++) results[number] = await start(number);
  }
  await Promise.all(Array.from({ length: atOnce }, keepStarting));
  return results;
}

/** The life of a child process: runs the command on each line of stdin, and prints what that gives. */
export async function obeyCommands(commands) {
  for await (const line of createInterface({ input: process.stdin })) {
    const request = JSON.parse(line);
    console.log(JSON.stringify((await commands[request.command](request)) ?? {}));
  }
  // Stdin has closed, so the run is over, however it ended.
  process.exit();
}

export function ask(child, command, more) {
  child.send({ command, ...more });
  return child.receive();
}

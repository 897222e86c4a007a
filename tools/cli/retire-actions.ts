import { createInterface } from 'node:readline';
import { z } from 'zod';
import { formatDuration } from '../../shared/base/duration.js';
import { EsperantoError, invalid } from '../../shared/base/errors.js';
import { checkName } from '../../shared/protocol/address.js';
import { AdminClient, type AdminFlags } from './admin-client.js';
import { counted, printable, printResult } from './terminal.js';

export interface RetireFlags extends AdminFlags {
  yes?: boolean;
  discard?: boolean;
}

const planShape = z.object({
  state: z.string(),
  downForMs: z.number().nullable(),
  devices: z.number(),
  discards: z.object({ spaceTuples: z.number(), retainedEvents: z.number() }),
  unreachableDomains: z.array(z.string()),
});
const resultShape = z.looseObject({ at: z.string(), unreachableDomains: z.array(z.string()) });

export async function retire(name: string, flags: RetireFlags): Promise<void> {
  const domain = checkName(name.trim(), 'The domain');
  const client = AdminClient.for(flags);
  const query = new URLSearchParams({ domain, discard: String(flags.discard === true) }).toString();
  const plan = await client.json(`/retirements/plan?${query}`, planShape);
  if (plan.state !== 'retired' && flags.yes !== true) await confirm(domain, plan);
  const result = await client.json(`/retirements?${query}`, resultShape, '');
  const lines = [plan.state === 'retired' ? `${domain} was already retired, at ${result.at}.` : `Retired ${domain}.`];
  if (result.unreachableDomains.length > 0)
    lines.push(`Out of reach, and told when they are back: ${result.unreachableDomains.join(', ')}.`);
  printResult(flags, result, lines);
}

async function confirm(domain: string, plan: z.infer<typeof planShape>): Promise<void> {
  const { downForMs, devices, discards, unreachableDomains } = plan;
  if (!process.stdin.isTTY) throw invalid(`Retiring ${domain} cannot be undone. Add --yes, or run this in a terminal.`);
  const lines = [
    downForMs === null
      ? `${domain} is drained. It loses ${counted(discards.spaceTuples, 'tuple')} in its shared space and ${counted(discards.retainedEvents, 'retained event')}.`
      : `${domain} has been out of reach for ${formatDuration(Math.ceil(downForMs / 1000) * 1000)}. Its shared space, its retained events and the tuples that only it holds will be lost.`,
    `Devices last seen there: ${devices}. They keep their ids, and can connect to any other mediator.`,
    `No mediator can ever be called ${domain} again. This cannot be undone.`,
  ];
  if (unreachableDomains.length > 0)
    lines.push(`Also out of reach, so check that the fault is not here: ${unreachableDomains.join(', ')}.`);
  process.stderr.write(`${lines.map(printable).join('\n')}\nType ${domain} to retire it: `);
  if ((await readLine()).trim() !== domain) throw new EsperantoError('cancelled', `${domain} was not retired.`);
}

async function readLine(): Promise<string> {
  const reader = createInterface({ input: process.stdin });
  try {
    for await (const line of reader) return line;
    return '';
  } finally {
    reader.close();
  }
}

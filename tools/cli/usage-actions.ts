import { z } from 'zod';
import { CSV_HEADER, csvLine, parseUsageQuery } from '../../mediator/host/feature-exports.js';
import { EsperantoError, invalid } from '../../shared/base/errors.js';
import { AdminClient, type AdminFlags, causeOf } from './admin-client.js';
import { given, splitList } from './settings.js';
import { printable } from './terminal.js';

export interface UsageFlags extends AdminFlags {
  from?: string;
  to?: string;
}

const SILENCE_MS = 60_000;

// Loose, so that `--json` passes on whatever a newer mediator adds.
const rowShape = z.looseObject({
  start: z.string(),
  end: z.string(),
  device: z.string(),
  home: z.string(),
  domain: z.string(),
  role: z.string(),
  tuples: z.number(),
  bytes: z.number(),
  matches: z.number(),
  tupleSeconds: z.number(),
  byteSeconds: z.number(),
});
type Row = z.infer<typeof rowShape>;

export async function usage(devices: string[], flags: UsageFlags): Promise<void> {
  const [from, to] = [given(flags.from), given(flags.to)];
  parseUsageQuery(from, to, devices);
  const query = new URLSearchParams({ ...(from && { from }), ...(to && { to }) });
  for (const device of devices) query.append('device', device);
  const addresses = splitList(flags.admin ?? '');
  const clients = (addresses.length > 0 ? addresses : [undefined]).map((admin) => AdminClient.for({ ...flags, admin }));
  await checkDomains(clients);

  const line = flags.json ? (row: Row): string => `${printable(JSON.stringify(row))}\n` : csvLine;
  if (!flags.json) await writeOut(CSV_HEADER);
  for (const client of clients) {
    for await (const rows of rowsFrom(client, query)) if (!(await writeOut(rows.map(line).join('')))) return;
  }
}

/** Asks each for nothing, so that a mediator that is down or named twice fails the command before it prints a row. */
async function checkDomains(clients: readonly AdminClient[]): Promise<void> {
  const urls = new Map<string, string>();
  for (const client of clients) {
    const response = await client.request('/usage?to=1970-01', AbortSignal.timeout(SILENCE_MS));
    await response.body?.cancel();
    const domain = response.headers.get('esperanto-domain');
    if (domain === null) throw client.strange(response);
    if (urls.has(domain))
      throw invalid(`${urls.get(domain)} and ${client.url} serve one domain, which would count twice. Give one.`);
    urls.set(domain, client.url);
  }
}

async function* rowsFrom(client: AdminClient, query: URLSearchParams): AsyncGenerator<Row[]> {
  const silence = new AbortController();
  const listen = (): NodeJS.Timeout => setTimeout(() => silence.abort(new Error('it fell silent')), SILENCE_MS);
  let timer = listen();
  let rest = '';
  try {
    const { body } = await client.request(`/usage?${query.toString()}`, silence.signal);
    for await (const text of body?.pipeThrough(new TextDecoderStream()) ?? []) {
      // Whoever reads our output may take their time.
      clearTimeout(timer);
      const lines = (rest + text).split('\n');
      rest = lines.pop() ?? '';
      yield lines.map((line) => rowShape.parse(JSON.parse(line)));
      timer = listen();
    }
    if (rest !== '') throw new Error('its last row is cut short');
  } catch (thrown) {
    if (thrown instanceof EsperantoError) throw thrown;
    const cause = thrown instanceof z.ZodError || thrown instanceof SyntaxError ? 'a row is not one' : causeOf(thrown);
    throw new EsperantoError('unavailable', `The export from ${client.url} is incomplete: ${cause}. Run it again.`);
  } finally {
    clearTimeout(timer);
  }
}

/** Resolves to false once the reader has gone. */
function writeOut(text: string): Promise<boolean> {
  return new Promise((resolve) => process.stdout.write(text, (error) => resolve(!error)));
}

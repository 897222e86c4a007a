// A webhook that checks each signature, and prints each event once.
import { createHmac, timingSafeEqual } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

const TOLERANCE_SECONDS = 300;
const secret = readFileSync(new URL('webhook.secret', import.meta.url), 'utf8');
const key = Buffer.from(secret.trim().replace(/^whsec_/, ''), 'base64');
// A real receiver stores the key in the transaction that acts on the event.
const seen = new Set();

function isGenuine({ 'webhook-id': id, 'webhook-timestamp': timestamp, 'webhook-signature': signatures = '' }, body) {
  const expected = Buffer.from(`v1,${createHmac('sha256', key).update(`${id}.${timestamp}.${body}`).digest('base64')}`);
  const matches = (given) => given.length === expected.length && timingSafeEqual(given, expected);
  const isFresh = Math.abs(Date.now() / 1000 - Number(timestamp)) < TOLERANCE_SECONDS;
  return isFresh && signatures.split(' ').some((signature) => matches(Buffer.from(signature)));
}

const server = createServer(async (request, response) => {
  const body = await text(request).catch(() => '');
  if (!isGenuine(request.headers, body)) return response.writeHead(401).end();
  const id = request.headers['webhook-id'];
  if (!seen.has(id)) console.log(request.url, JSON.stringify(JSON.parse(body).data));
  seen.add(id);
  response.writeHead(204).end();
});
server.listen(Number(process.argv[2] ?? 8080), '127.0.0.1', () => {
  console.log(`Listening on http://127.0.0.1:${server.address().port}`);
});

import type { IncomingMessage } from 'node:http';
import { decodeText } from '../../../shared/node/files.js';
import { parseRevocationFile } from '../../../shared/node/identity/revocations.js';
import { LARGEST_FILE_BYTES } from '../../contracts.js';
import { failure, type Reply } from './reply.js';
import type { AdminSubject, RouteTable } from './route.js';

export const REVOCATION_ROUTES: RouteTable = { 'POST /revocations': { answer: addRevocations, isHarmless: true } };

async function addRevocations(subject: AdminSubject, request: IncomingMessage): Promise<Reply> {
  if (!/^text\/plain\s*(?:;|$)/i.test(request.headers['content-type'] ?? '')) {
    return failure(415, 'invalid_argument', 'Send the revocations file with "Content-Type: text/plain".');
  }
  const body = await readBody(request, LARGEST_FILE_BYTES);
  if (body === undefined) {
    return failure(413, 'resource_exhausted', `The body is over ${LARGEST_FILE_BYTES} bytes. Send it in parts.`);
  }
  const revocations = parseRevocationFile(decodeText(body, 'The revocations file'));
  return { status: 200, body: { added: subject.mediator().revoke(revocations) } };
}

/** Undefined as soon as it is too long. The rest is thrown away, so that the sender gets to read the reply. */
function readBody(request: IncomingMessage, mostBytes: number): Promise<Buffer | undefined> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    request.on('data', (chunk: Buffer) => {
      bytes += chunk.length;
      if (bytes <= mostBytes) chunks.push(chunk);
      else resolve(undefined);
    });
    request.on('end', () => resolve(Buffer.concat(chunks))).on('error', reject);
  });
}

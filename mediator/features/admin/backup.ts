import type { IncomingMessage } from 'node:http';
import { EsperantoError } from '../../../shared/base/errors.js';
import type { Reply } from './reply.js';
import type { AdminSubject, RouteTable } from './route.js';

/** The store's log grows for as long as a snapshot is held. */
const STALLED_MS = 30_000;

export const BACKUP_ROUTES: RouteTable = { 'GET /backup': { answer: sendBackup } };

async function sendBackup(subject: AdminSubject, request: IncomingMessage): Promise<Reply> {
  const { bytes, content } = await subject.snapshot();
  content.on('error', (error) => {
    if (error instanceof EsperantoError) subject.log.warn({ cause: error.message }, 'A backup was cut short.');
  });
  request.socket.setTimeout(STALLED_MS);
  subject.log.info({ bytes, to: request.socket.remoteAddress }, 'Sending a backup.');
  return {
    status: 200,
    type: 'application/vnd.sqlite3',
    headers: { 'content-length': String(bytes), 'content-disposition': 'attachment; filename="mediator.db"' },
    content,
  };
}

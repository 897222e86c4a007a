import { systemCodeOf } from '../../../shared/base/errors.js';
import type { Session } from './session.js';

/** A pool that hands out its idle sessions in turn can give the same answers once by chance. */
const ROUNDS = 3;
/** PgBouncer's answer to BEGIN in statement mode. */
const PROTOCOL_VIOLATION = '08P01';

/**
 * Whether a pooler lends the server's session `backend`, which has just answered `own`, to other clients too. No pooler
 * says so, so `other` plays such a client. Neither changes anything that would outlast its transaction.
 */
export async function isShared(own: Session, backend: number, other: Session): Promise<boolean> {
  try {
    for (let round = 0; round < ROUNDS; round++) {
      await other.run('BEGIN');
      const isMixedUp = (await backendOf(other)) === backend || (await backendOf(own)) !== backend;
      await other.run('ROLLBACK');
      if (isMixedUp) return true;
    }
    return false;
  } catch (error) {
    if (systemCodeOf(error) === PROTOCOL_VIOLATION) return true;
    if (systemCodeOf(error) !== 'ETIMEDOUT') throw error;
    // The pool has no session to spare. Were ours shared, it would have gone to the one that waited.
    return (await backendOf(own)) !== backend;
  }
}

async function backendOf(session: Session): Promise<number | undefined> {
  return (await session.rows<{ backend: number }>('SELECT pg_backend_pid() AS backend'))[0]?.backend;
}

import { z } from 'zod';
import { AdminClient, AdminError } from './admin-client.js';

const acceptance = z.object({ added: z.number() });

export type Outcome = { admin: string; added: number } | { admin: string; error: string };

/** One mediator that is down must not keep the news from the others, so its failure is an outcome. */
export async function tellMediator(admin: string, revocations: string, token: string | undefined): Promise<Outcome> {
  try {
    const { added } = await new AdminClient(admin, token).json('/revocations', acceptance, revocations);
    return { admin, added };
  } catch (thrown) {
    if (thrown instanceof AdminError) return { admin, error: thrown.reason };
    throw thrown;
  }
}

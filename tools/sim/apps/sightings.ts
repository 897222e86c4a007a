import type { Ending } from '../check/trace.js';
import type { Style } from '../plan.js';

/**
 * What is seen of a user's application, whose calls no plan foretells. `order` counts the calls of the device, `id` is
 * the `call.id` that handlers see, and a role is a served peer or a subscription.
 */
export type AppSighting =
  | {
      readonly kind: 'app role';
      readonly role: string;
      readonly topics: readonly string[];
      readonly filter: string | undefined;
      readonly threshold?: number | undefined;
    }
  | {
      readonly kind: 'app called';
      readonly order: number;
      /** Missing if the device refused the call. */
      readonly id: string | undefined;
      readonly style: Style;
      readonly address: string;
      readonly method: string;
      readonly leaseMs: number;
      readonly timeoutMs: number;
      readonly payloadBytes: number;
      /** For what reaches its receivers through their subscriptions. */
      readonly event: { readonly topics: readonly string[]; readonly body: Uint8Array } | undefined;
    }
  | {
      readonly kind: 'app started' | 'app finished';
      readonly id: string;
      readonly from: string;
      readonly role: string;
      readonly late: boolean;
    }
  | { readonly kind: 'app answered'; readonly order: number; readonly from: string }
  | { readonly kind: 'app ended'; readonly order: number; readonly ending: Ending }
  | { readonly kind: 'app log'; readonly text: string };

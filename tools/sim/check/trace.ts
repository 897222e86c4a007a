import type { Flow } from '../plan.js';

/** Names a call: its flow's place in the plan, or after those for an app's, and its number in that flow. */
export interface CallId {
  readonly flow: number;
  readonly n: number;
}

/** How a call ended for its caller. Once it is `waived`, as by cancelling, neither a start nor an answer is owed. */
export type Ending = { readonly waived?: boolean } &
  /** `complete` is the claim that every listener has answered a `solres`. A `queued` write has not been stored. */
  (
    | { readonly ok: true; readonly complete?: boolean; readonly queued?: boolean }
    /** `code` is missing if what was thrown was not a coded error. */
    | { readonly ok: false; readonly code?: string; readonly mayHaveRun: boolean; readonly message: string }
  );

/** The receiver that a member of a service stands for. Members with the same `role` share its calls. */
export interface Share {
  /** Like `service:dispatch`. */
  readonly service: string;
  readonly role: string;
}

/** Something that an application saw. Those of one device come in order; those of different devices need not. */
export type Observation = { readonly atMs: number; readonly device: string } & Sighting;

export type Sighting =
  /** Its servers and listeners are registered. */
  | { readonly kind: 'ready' }
  | { readonly kind: 'status'; readonly state: string; readonly domain: string | undefined }
  /** Its bytes on the air from time 0 until the run was over. */
  | { readonly kind: 'traffic'; readonly sent: number; readonly received: number }
  /** An app's function was called, or has returned. */
  | { readonly kind: 'app'; readonly isRunning: boolean }
  /** An app has taken its device off the network, or brought it back. */
  | { readonly kind: 'away'; readonly isAway: boolean }
  /** Whether an app's peer or subscription is registered, and has room for one more handler. */
  | { readonly kind: 'role'; readonly role: string; readonly isOpen: boolean; readonly share?: Share | undefined }
  /** An app is about to make the first call of a new flow. */
  | { readonly kind: 'flow'; readonly flow: number; readonly calls: Flow }
  /** An app's handler has an answer. */
  | (CallId & { readonly kind: 'finished'; readonly role: string; readonly share?: Share | undefined })
  /** An app's handler threw something other than a declared exception. */
  | (CallId & { readonly kind: 'threw'; readonly message: string })
  /** `order` counts all the calls of this device. `checksum` is of the payload. */
  | (CallId & { readonly kind: 'sent'; readonly order: number; readonly checksum: number })
  /** A handler began, with these arguments, and will return `answer` if its style has one. */
  | (CallId & {
      readonly kind: 'started';
      readonly from: string;
      readonly role?: string;
      /** If it ran as a member of a service. */
      readonly share?: Share | undefined;
      readonly redelivered?: boolean;
      readonly order: number;
      readonly checksum: number;
      readonly late: boolean;
      readonly answer: number;
    })
  | (CallId & { readonly kind: 'answered'; readonly from: string; readonly answer: number })
  | (CallId & { readonly kind: 'ended'; readonly ending: Ending });

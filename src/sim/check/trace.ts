/** Names a call: its flow's place in the plan, and its number in that flow. */
export interface CallId {
  readonly flow: number;
  readonly n: number;
}

/** How a call ended for its caller. */
export type Ending =
  /** For `solres`, `complete` is the claim that every listener has answered. */
  | { readonly ok: true; readonly complete?: boolean }
  /** `code` is missing if what was thrown was not a coded error. */
  | { readonly ok: false; readonly code?: string; readonly mayHaveRun: boolean; readonly message: string };

/** Something that an application saw. Those of one device come in order; those of different devices need not. */
export type Observation = { readonly atMs: number; readonly device: string } & Sighting;

export type Sighting =
  /** Its servers and listeners are registered. */
  | { readonly kind: 'ready' }
  | { readonly kind: 'status'; readonly state: string; readonly domain: string | undefined }
  /** `order` counts all the calls of this device. `checksum` is of the payload. */
  | (CallId & { readonly kind: 'sent'; readonly order: number; readonly checksum: number })
  /** A handler began, with these arguments, and will return `answer` if its style has one. */
  | (CallId & {
      readonly kind: 'started';
      readonly from: string;
      readonly order: number;
      readonly checksum: number;
      readonly late: boolean;
      readonly answer: number;
    })
  | (CallId & { readonly kind: 'answered'; readonly from: string; readonly answer: number })
  | (CallId & { readonly kind: 'ended'; readonly ending: Ending });

import { randomUUID } from 'node:crypto';
import type { MessageInitShape } from '@bufbuild/protobuf';
import { checkChoice, checkConcurrency, DEFAULT_TIMEOUT_MS } from '../../device/api/call-options.js';
import type { Claim, SearchOptions, SpaceTuple } from '../../device/api/space/tuple-types.js';
import { DIED } from '../../device/core/handlers.js';
import { type Clock, Deadlines, type Scheduled } from '../../shared/base/clock.js';
import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import { AgentService, type SpaceTupleSchema, type TupleTemplate } from '../../shared/protocol/gen/agent_pb.js';
import { formal, type Template } from '../../shared/protocol/templates/template.js';
import { KIND_NAMES } from '../../shared/protocol/values/codec.js';
import { type AgentContext, release, write } from './context.js';
import { Feed } from './feed.js';
import { WRITE_TERMS } from './metadata.js';
import { Offer, offeringTo } from './offers.js';
import { given, type Route, type Rpc, streaming, unary } from './rpc.js';
import { messagesOf, paramsOf } from './values.js';

const MOST_CLAIMS = 100_000;
/** A claim that has lapsed can still be finished, unless another has had its tuple since. */
const LAPSED_CLAIM_MS = 3_600_000;

interface HeldClaim extends Scheduled {
  readonly id: string;
  readonly claim: Claim;
  readonly holdMs: number;
}

/** The claims of programs, which know them by id. */
export class Claims {
  readonly #clock: Clock;
  readonly #held = new Map<string, HeldClaim>();
  readonly #forgetting: Deadlines<HeldClaim>;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#forgetting = new Deadlines(clock, ({ id }) => this.#held.delete(id));
  }

  checkRoom(): void {
    if (this.#held.size < MOST_CLAIMS) return;
    throw new EsperantoError('resource_exhausted', `${MOST_CLAIMS} claims are open. Finish or release each claim.`);
  }

  add(claim: Claim, holdMs: number): string {
    const held = { id: randomUUID(), claim, holdMs, dueAtMs: 0, heapIndex: -1 };
    this.#held.set(held.id, held);
    this.#keep(held, holdMs);
    return held.id;
  }

  async extend(id: string, holdMs: number | undefined): Promise<void> {
    const held = this.#find(id);
    this.#keep(held, holdMs ?? held.holdMs);
    await held.claim.extend(holdMs);
  }

  async end(id: string, how: 'done' | 'release'): Promise<void> {
    const held = this.#find(id);
    await held.claim[how]();
    this.#held.delete(id);
    this.#forgetting.delete(held);
  }

  close(): void {
    this.#forgetting.clear();
  }

  #keep(held: HeldClaim, holdMs: number): void {
    this.#forgetting.set(held, this.#clock.now() + holdMs + LAPSED_CLAIM_MS);
  }

  #find(id: string): HeldClaim {
    const held = this.#held.get(id);
    if (held !== undefined) return held;
    throw new EsperantoError('aborted', `The claim ${quote(id)} has ended, or was made before the agent restarted.`);
  }
}

export function spaceRoutes(context: AgentContext, claims: Claims): Route[] {
  const { space } = context.device;
  const { method } = AgentService;
  return [
    unary(
      method.write,
      ({ to, params }, rpc) => write(context, rpc, (options) => space.write({ to, params: paramsOf(params) }, options)),
      WRITE_TERMS,
    ),
    ...(['read', 'take'] as const).map((search) =>
      unary<typeof method.read.input | typeof method.take.input, typeof method.read.output | typeof method.take.output>(
        method[search],
        async ({ template, waitMs }, rpc) => {
          const found = await space[search](templateOf(template), searchOptions(waitMs, rpc));
          return { tuple: found && messageOfTuple(found) };
        },
      ),
    ),
    unary(method.claim, async ({ template, waitMs, holdMs }, rpc) => {
      const hold = given(holdMs) ?? DEFAULT_TIMEOUT_MS;
      claims.checkRoom();
      const claim = await space.claim(templateOf(template), { ...searchOptions(waitMs, rpc), hold });
      return claim && { tuple: messageOfTuple(claim.tuple), attempt: claim.attempt, claim: claims.add(claim, hold) };
    }),
    unary(method.finishClaim, ({ claim }) => claims.end(claim, 'done')),
    unary(method.releaseClaim, ({ claim }) => claims.end(claim, 'release')),
    unary(method.extendClaim, ({ claim, holdMs }) => claims.extend(claim, given(holdMs))),
    streaming(method.subscribeTuples, async (request, rpc, out) => {
      const concurrency = checkConcurrency(given(request.concurrency)) ?? 1;
      const feed = new Feed(context.receipts, out, rpc.abandoned, { concurrency, rpc });
      const subscription = await space.subscribe(
        templateOf(request.template),
        async (tuple, call) => {
          const fields = { tuple: messageOfTuple(tuple), redelivered: call.redelivered, retryOf: call.retryOf };
          const responseOf = (receipt: string): typeof fields & { receipt: string } => ({ ...fields, receipt });
          // The device's own tuples wait in its inbox, as calls do. Those of a shared space are claimed.
          if (call instanceof Offer) return feed.offer(call, responseOf);
          const ending = await feed.hand(responseOf);
          return ending !== undefined && feed.hasDied ? DIED : ending;
        },
        { ...offeringTo(feed), concurrency, maxAttempts: given(request.maxAttempts) },
      );
      await feed.run({}, () => release(context, subscription));
    }),
  ];
}

/** The search ends before its deadline, since a tuple that was taken just then would reach nobody. */
function searchOptions(waitMs: number, { timeoutMs = Infinity, abandoned }: Rpc): SearchOptions {
  return { timeout: Math.min(waitMs, timeoutMs), signal: abandoned };
}

function templateOf(template: TupleTemplate | undefined): Template {
  if (template === undefined) throw invalid('The request has no template. Give one, with a "to" like space:north.');
  const { to, sender, params, formals, open } = template;
  const anyOf = Object.entries(formals).map(([name, type]) => {
    if (Object.hasOwn(params, name)) throw invalid(`${quote(name)} is among both params and formals. Choose one.`);
    return [name, formal(checkChoice(type, `The formal ${quote(name)}`, KIND_NAMES))] as const;
  });
  return { to, from: given(sender), params: { ...paramsOf(params), ...Object.fromEntries(anyOf) }, open };
}

function messageOfTuple({
  from: sender,
  params,
  id,
  to,
  metadata,
}: SpaceTuple): MessageInitShape<typeof SpaceTupleSchema> {
  return { id, to, metadata, sender, params: messagesOf(params) };
}

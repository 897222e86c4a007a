// The handlers of a peer or listener whose code is in a program.
import type { Call } from '../../device/core/handlers.js';
import { parseDuration } from '../../shared/base/duration.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Logger } from '../../shared/base/log.js';
import { codeNamed, detailsIn } from './failures.js';
import type { MappedInterface, MappedMethod } from './mapping/index.js';
import { headersOf } from './metadata.js';
import { Offer } from './offers.js';
import { type ProgramLink, type ProgramReply, RETRY_AFTER_KEY } from './program-link.js';
import type { Progress } from './progress.js';
import type { Token } from './token.js';

/** With these a gRPC server refuses a method that it lacks, a message that is too large, or a call too many. */
const REFUSALS = ['unimplemented', 'resource_exhausted'];

type Handler = (args: Record<string, unknown>, call: Call) => Promise<unknown>;

interface Destination {
  readonly link: ProgramLink;
  /** The address of the peer that is served, if it is no listener. */
  readonly peer: string | undefined;
  readonly progress: Progress;
  readonly token: Token | undefined;
  readonly log: Logger;
}

export function forwardingHandlers({ methods }: MappedInterface, destination: Destination): Record<string, Handler> {
  return Object.fromEntries(methods.map((method) => [method.name, forwarding(method, destination)]));
}

function forwarding(method: MappedMethod, { link, peer, progress, token, log }: Destination): Handler {
  const proof = token && { 'esperanto-proof': token.proof };
  return (args, call) => {
    const offer = Offer.of(call);
    const { id, signal, timeoutMs } = offer;
    const request = {
      path: method.path,
      headers: { ...headersOf(offer, peer), ...proof },
      body: method.args.encode(args),
    };
    if (method.kind === 'reqres') progress.requests.set(id, offer);
    return offer.follow((end) => {
      const answered = (result: () => unknown): void => {
        progress.requests.delete(id);
        end({ kind: 'answered', result });
      };
      signal.addEventListener('abort', () => answered(() => signal.throwIfAborted()));
      link.send({
        ...request,
        id,
        timeoutMs,
        signal,
        started: () => offer.started(),
        ended(reply, retryAfter) {
          if (reply.kind !== 'lost' && retryAfter !== undefined) return answered(() => giveBack(offer, retryAfter));
          if (reply.kind !== 'lost') return answered(() => resultOf(reply, method, offer));
          // Any crash takes some calls with it. One that is there twice may be the cause.
          if (reply.mayHaveStarted && offer.redelivered)
            log.warn({ id, from: offer.from, method: method.name }, 'The program went down in this call again.');
          end(reply);
        },
      });
    });
  };
}

function giveBack(offer: Offer, time: string): void {
  if (offer.isOneWay) return offer.retryAfter(parseDuration(time, RETRY_AFTER_KEY));
  const message = `${RETRY_AFTER_KEY} is for one-way calls. Fail a request without it, and let the caller try again.`;
  throw new EsperantoError('failed_precondition', message);
}

function resultOf(reply: Exclude<ProgramReply, { kind: 'lost' }>, method: MappedMethod, offer: Offer): unknown {
  if (reply.kind === 'returned') return fitting(method, () => method.result.decode(reply.body));
  const isOneWay = method.kind === 'oneway' || method.kind === 'notify';
  const refusal = (code: string): EsperantoError => {
    const error = new EsperantoError(code, reply.message);
    if (isOneWay) offer.turnAway(error);
    return error;
  };
  if (reply.kind === 'garbled') throw refusal('internal');
  const { message, details = '' } = reply;
  const code = codeNamed(reply.code);
  const declared = fitting(method, () => method.unpackException(detailsIn(details)));
  if (declared !== undefined) throw declared;
  // This is how gRPC reports what a handler threw. In a realm, such a text stays with this device.
  if (code === 'unknown') throw new Error(message);
  throw REFUSALS.includes(code) ? refusal(code) : new EsperantoError(code, message);
}

/** The cause may quote the answer, so it is only logged. */
function fitting<Result>({ name }: MappedMethod, decode: () => Result): Result {
  try {
    return decode();
  } catch (cause) {
    const message = `The program's answer to ${name} does not fit the interface. Its agent's log has the cause.`;
    throw new EsperantoError('internal', message, { cause });
  }
}

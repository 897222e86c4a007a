import { nearMiss } from '../../../shared/base/spelling.js';
import { isDispatcher } from '../../../shared/protocol/address.js';
import { KEPT_BACK, UNCLAIMED, UNHANDLED } from '../../../shared/protocol/hop.js';
import { EVENT_LANE, REPLY_LANE } from '../../../shared/protocol/tuple.js';
import type { Happening } from './bursts.js';
import { readStreamKey } from './tuple-views.js';

export type Situation = Pick<Happening, 'mailbox' | 'lane' | 'host' | 'cause'>;
type Journey = Pick<Happening, 'mailbox' | 'lane' | 'streamKey' | 'progress'>;

export interface Words {
  /** Whole sentences, both. */
  readonly reason: string;
  readonly advice: string;
}

const LONGER_LEASE = 'If it is worth a longer wait, give it a longer timeout or lease.';
const BEFORE_REPEATING =
  'It is safe to repeat only if its sender got an error whose mayHaveRun is false, or its receiver knows a repeat.';
export const WITHDRAWN = 'Its sender gave up on it, or cancelled it. It may have run before that.';
export const REPLACED = 'A newer tuple under its "replace" key has taken its place. It may have run before that.';

/** Why tuples wait now. `domains` are all that are known. */
export function explainWait({ mailbox, lane, host, cause }: Situation, domains: readonly string[]): Words {
  switch (cause) {
    case 'offline':
      return { reason: `${mailbox} is offline.`, advice: `It goes on when ${mailbox} connects, in any domain.` };
    case 'revoked':
      return {
        reason: `The credentials of ${mailbox} have been revoked.`,
        advice: `It goes on only if a unit connects as ${mailbox} with new ones. To keep it from that unit, run "esperanto purge ${mailbox}".`,
      };
    case 'never_seen':
      return {
        reason: `${mailbox} is not known to have connected.`,
        advice: 'Check the address, or start that device.',
      };
    case 'no_member':
      return {
        reason: `No member of ${mailbox.split('@')[0]} is connected and within reach.`,
        advice: "Check the service's name, or start a member.",
      };
    case 'not_served':
      return {
        reason: `${mailbox} is connected, but serves no peer called ${lane}.`,
        advice: `Check the peer's name, or have ${mailbox} serve ${lane}.`,
      };
    case 'busy':
      if (isSpace(mailbox))
        return { reason: `${mailbox} has yet to answer.`, advice: 'A read or a take waits for a match.' };
      if (isDispatcher(mailbox))
        return {
          reason: `The members of ${mailbox.split('@')[0]} have yet to finish with it.`,
          advice: 'If this lasts, start more members, or raise their concurrency.',
        };
      return {
        reason: `${mailbox} is connected, and has not reported ${lane === '' ? 'taking' : 'finishing with'} what it was sent.`,
        advice: `If this lasts, look for a slow handler or a poor connection on ${mailbox}.`,
      };
    case 'forwarding':
      return {
        reason: `The mediator of ${host} has not confirmed having it.`,
        advice: `If this lasts, check the mediator of ${host}.`,
      };
    case 'link_down':
      return {
        reason: `The link to ${host} is down.`,
        advice: `Check that the mediator of ${host} runs, and that its federation port can be reached.`,
      };
    case 'unknown_domain':
      return {
        reason: `No mediator of a domain called ${host} has joined.${didYouMean(host, domains)}`,
        advice: `Check the address, or join the mediator of ${host} to this one.`,
      };
  }
}

/** What is known of how far a tuple got. There are no words for "it never ran", which no mediator can know. */
export function explainProgress({ mailbox, lane, streamKey, progress }: Journey): string {
  if (lane === REPLY_LANE) {
    const { sender } = readStreamKey(streamKey);
    return isSpace(sender)
      ? `It is an answer of ${sender}. A tuple that it took is only hidden there until ${mailbox} confirms having it.`
      : `It is a reply, so ${sender} has had the call.`;
  }
  const mayHave = lane === '' || lane === EVENT_LANE ? 'may have been handled' : 'may have run';
  switch (progress) {
    case 'unknown':
      return `No delivery is on record, though it ${mayHave} before a restart or by way of another mediator.`;
    case 'sent':
      return `It had been sent on for ${mailbox}, so it ${mayHave}.`;
    case 'started':
      return `${mailbox} had reported starting it, so it ${mayHave}, in part or in full.`;
    case 'finished':
      return `${mailbox} had already finished with another copy.`;
  }
}

export function explainDone(mailbox: string): string {
  return isSpace(mailbox)
    ? `${mailbox} has dealt with it. A tuple that is written there stays until a taker confirms having it, or it expires.`
    : `${mailbox} has finished with it.`;
}

/** Why tuples are no longer here. */
export function explainFate(past: Happening, domains: readonly string[]): Words {
  const { fate, mailbox, host, remark } = past;
  switch (fate) {
    case 'expired':
      return explainDiscard(past, explainExpiry(past, domains));
    case 'refused':
      return explainRefusal(past);
    case 'dropped':
      if (remark?.code === 'max_attempts') return { reason: remark.message, advice: '' };
      if (remark?.code === UNCLAIMED.code) {
        return {
          reason: `It was for a process of ${mailbox} that has ended, and that may have handled it first.`,
          advice:
            'To keep events for the next process, name the subscription, or give a member or listener a state file.',
        };
      }
      return {
        reason: `The mailbox of ${mailbox} had no room for this copy of the event.`,
        advice: 'Narrow its subscriptions, or raise limits.mailboxTuples or limits.mailboxBytes.',
      };
    case 'forwarded':
      return {
        reason: `It went on to ${host}, whose mediator stored it${remark?.message ? `, reporting that ${remark.message}` : ''}.`,
        advice: `Only the mediator of ${host} can know what has become of it since.`,
      };
    case 'done':
      return { reason: explainDone(mailbox), advice: '' };
    case 'replaced':
      return { reason: REPLACED, advice: '' };
    case 'withdrawn':
      return { reason: WITHDRAWN, advice: BEFORE_REPEATING };
  }
}

function explainRefusal(past: Happening): Words {
  const { mailbox, remark } = past;
  const reason = remark?.message ?? 'No cause was given.';
  if (remark?.code === KEPT_BACK) return { reason, advice: 'If it should cross, widen the filter.' };
  if (remark?.code === UNHANDLED.code) {
    return {
      reason: `${mailbox} got it, and turned it away: it lacks the method, or cannot take these arguments or this caller.`,
      advice: `The sender's error has the cause. If its mayHaveRun is true, an earlier process of ${mailbox} may have run it.`,
    };
  }
  const scope = 'That refuses only this copy: one that a mediator had stored before is still delivered.';
  return explainDiscard(past, { reason: `${reason} ${scope}`, advice: '' });
}

/** Adds what is known of the tuple to why one copy of it is gone. */
function explainDiscard(past: Happening, { reason, advice }: Words): Words {
  const whole = `${reason} ${explainProgress(past)}`;
  return { reason: whole, advice: past.progress === 'finished' ? '' : `${advice} ${BEFORE_REPEATING}`.trim() };
}

/** The receiver's state is that of when the expiry was noticed, which after a restart can be much later. */
function explainExpiry(situation: Situation, domains: readonly string[]): Words {
  const { mailbox, lane, host, cause } = situation;
  const expired = (state: string, advice = explainWait(situation, domains).advice): Words => ({
    reason: `Its time had run out, and ${state}.`,
    advice,
  });
  switch (cause) {
    case 'offline':
      return expired(`${mailbox} was offline`, LONGER_LEASE);
    case 'revoked':
      return expired(
        `the credentials of ${mailbox} had been revoked`,
        `Issue new ones to ${mailbox}, or stop calling it.`,
      );
    case 'never_seen':
      return expired(`${mailbox} was not known to have connected`);
    case 'no_member':
      return expired(`${mailbox.split('@')[0]} had no member within reach`);
    case 'not_served':
      return expired(`${mailbox} was connected, but served no peer called ${lane}`);
    case 'busy':
      return expired(
        `${mailbox} still counted as connected`,
        `Look for a slow handler, a crash or a lost connection. ${LONGER_LEASE}`,
      );
    case 'forwarding':
      return expired(`the mediator of ${host} had not confirmed having it`);
    case 'link_down':
      return expired(`the link to ${host} was down`);
    case 'unknown_domain':
      return expired(
        `no mediator of a domain called ${host} had joined`,
        didYouMean(host, domains).trim() || undefined,
      );
  }
}

function didYouMean(unknown: string, domains: readonly string[]): string {
  const nearest = nearMiss(unknown, domains);
  // The domain may have joined since.
  return nearest === undefined || nearest === unknown ? '' : ` Did you mean ${nearest}?`;
}

function isSpace(mailbox: string): boolean {
  return mailbox.startsWith('space:');
}

/** The address to which a lane's tuples were sent. */
export function addressOf({ mailbox, lane }: Pick<Situation, 'mailbox' | 'lane'>): string {
  return lane === '' || lane === REPLY_LANE || lane === EVENT_LANE ? mailbox : `${mailbox}/${lane}`;
}

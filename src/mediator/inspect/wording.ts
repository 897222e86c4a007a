import { KEPT_BACK } from '../../tuple/batch.js';
import { EVENT_LANE, REPLY_LANE } from '../../tuple/route.js';
import type { Happening } from './history.js';

export type Situation = Pick<Happening, 'mailbox' | 'lane' | 'host' | 'cause'>;

export interface Words {
  /** Whole sentences, both. */
  readonly reason: string;
  readonly advice: string;
}

const LONGER_LEASE = 'If it is worth a longer wait, give it a longer timeout or lease.';

/** Why tuples wait now. */
export function explainWait({ mailbox, lane, host, cause }: Situation): Words {
  switch (cause) {
    case 'offline':
      return { reason: `${mailbox} is offline.`, advice: `It goes on when ${mailbox} connects, in any domain.` };
    case 'never_seen':
      return { reason: `${mailbox} has never connected.`, advice: 'Check the address, or start that device.' };
    case 'not_served':
      return {
        reason: `${mailbox} is connected, but serves no peer called ${lane}.`,
        advice: `Check the peer's name, or have ${mailbox} serve ${lane}.`,
      };
    case 'busy':
      return {
        reason: `${mailbox} is connected, and has yet to ${lane === '' ? 'take' : 'finish with'} what it was sent.`,
        advice: `If this lasts, look for a slow handler or a poor connection on ${mailbox}.`,
      };
    case 'forwarding':
      return { reason: `The mediator of ${host} has not taken it yet.`, advice: `Ask the mediator of ${host}.` };
    case 'link_down':
      return {
        reason: `The link to ${host} is down.`,
        advice: `Check that the mediator of ${host} runs, and that its federation port can be reached.`,
      };
    case 'unknown_domain':
      return {
        reason: `No mediator of a domain called ${host} has joined.`,
        advice: `Check the address, or join the mediator of ${host} to this one.`,
      };
  }
}

/** Why tuples are no longer here. */
export function explainFate(happening: Happening): Words {
  const { fate, mailbox, host, remark } = happening;
  switch (fate) {
    case 'expired':
      return explainExpiry(happening);
    case 'refused':
      if (remark?.code === KEPT_BACK)
        return { reason: remark.message, advice: 'If it should cross, widen the filter.' };
      return { reason: remark?.message ?? 'No cause was given.', advice: 'Send it again once that is put right.' };
    case 'dropped':
      return {
        reason: `The mailbox of ${mailbox} had no room for more events.`,
        advice: 'Narrow its subscriptions, or raise limits.mailboxTuples or limits.mailboxBytes.',
      };
    case 'forwarded':
      return {
        reason: `It went on to ${host}, whose mediator stored it${remark?.message ? `: ${remark.message}` : ''}.`,
        advice: `Ask the mediator of ${host} what has become of it since.`,
      };
    case 'done':
      return { reason: `${mailbox} has finished with it.`, advice: '' };
    case 'withdrawn':
      return { reason: 'Its sender gave up on it, or cancelled it.', advice: LONGER_LEASE };
  }
}

function explainExpiry(situation: Situation): Words {
  const { mailbox, lane, host, cause } = situation;
  const expired = (why: string, advice = explainWait(situation).advice): Words => ({
    reason: `Its time ran out ${why}.`,
    advice,
  });
  switch (cause) {
    case 'offline':
      return expired(`while ${mailbox} was offline`, LONGER_LEASE);
    case 'never_seen':
      return expired(`and ${mailbox} had never connected`);
    case 'not_served':
      return expired(`while ${mailbox} was connected, but served no peer called ${lane}`);
    case 'busy':
      return expired(`before ${mailbox}, which was connected, got to it`, `Look for a slow handler. ${LONGER_LEASE}`);
    case 'forwarding':
      return expired(`at the mediator of ${host}, or on the way there`);
    case 'link_down':
      return expired(`while the link to ${host} was down`);
    case 'unknown_domain':
      return expired(`and no mediator of a domain called ${host} had joined`);
  }
}

/** The address to which a lane's tuples were sent. */
export function addressOf({ mailbox, lane }: Pick<Situation, 'mailbox' | 'lane'>): string {
  return lane === '' || lane === REPLY_LANE || lane === EVENT_LANE ? mailbox : `${mailbox}/${lane}`;
}

// Whose fault a mail server's refusal is, by its codes. A route's sender and recipients never change, so the command
// that was refused does not tell: Postfix and Exim put off refusing a sender, a greeting or a client until RCPT TO.
import type { NodemailerError } from 'nodemailer';
import type { FailureKind } from './failure.js';

const SHUTTING_DOWN = 421;
const LOGIN_NEEDED = 530;
/** The subject and detail of RFC 3463, as in `550 5.1.1`. */
const ENHANCED_CODE = /^\d{3}[ -][45]\.(\d{1,3}\.\d{1,3})(?!\S)/;
/** No such mailbox or system, a bad, ambiguous or former address, a domain that takes no mail; any state of a mailbox. */
const OF_RECIPIENT = /^(?:1\.(?:[1-46]|10)|2\.\d+)$/;
/** A bad sender or sender's domain; DKIM, SPF, reverse DNS or a sender's null MX; Exchange's "may not send as". */
const OF_SENDER = /^(?:1\.[78]|7\.(?:2[0-7]|60))$/;

/** Of a whole mail. Only what is said once the server has seen the content can be the event's fault. */
export function kindOfMailError(error: NodemailerError): FailureKind {
  return error.code === 'EMESSAGE' ? kindOf(error) : 'unavailable';
}

/** `hasTakenAny` says that the server took the mail for someone, which clears the sender. */
export function kindOfRecipientError(error: NodemailerError, hasTakenAny: boolean): FailureKind {
  return hasTakenAny || OF_RECIPIENT.test(enhancedCodeOf(error)) ? kindOf(error) : 'unavailable';
}

function kindOf(error: NodemailerError): FailureKind {
  const { responseCode } = error;
  if (responseCode === SHUTTING_DOWN || responseCode === LOGIN_NEEDED || OF_SENDER.test(enhancedCodeOf(error)))
    return 'unavailable';
  return responseCode !== undefined && responseCode < 500 ? 'failed' : 'rejected';
}

function enhancedCodeOf({ response = '' }: NodemailerError): string {
  return ENHANCED_CODE.exec(response)?.[1] ?? '';
}

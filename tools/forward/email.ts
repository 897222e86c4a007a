import { once } from 'node:events';
import { connect, isIPv6, type Socket } from 'node:net';
import { hostname } from 'node:os';
import { createTransport, type NodemailerError, type SendMailOptions } from 'nodemailer';
import { encodeWord } from 'nodemailer/lib/mime-funcs';
import type { PublishedEvent } from '../../device/api/events/publish-subscribe.js';
import { messageOf, systemCodeOf } from '../../shared/base/errors.js';
import { type EmailSettings, isFullName } from './email-settings.js';
import { type Attempt, Failure, type FailureKind, type Target } from './target.js';
import { parseTemplate, render } from './template.js';

// Whose fault a mail server's refusal is, by its codes. A route's sender and recipients never change, so the command
// that was refused does not tell: Postfix and Exim put off refusing a sender, a greeting or a client until RCPT TO.

const SHUTTING_DOWN = 421;
const LOGIN_NEEDED = 530;
/** The subject and detail of RFC 3463, as in `550 5.1.1`. */
const ENHANCED_CODE = /^\d{3}[ -][45]\.(\d{1,3}\.\d{1,3})(?!\S)/;
/** No such mailbox or system, a bad, ambiguous or former address, a domain that takes no mail; any state of a mailbox. */
const OF_RECIPIENT = /^(?:1\.(?:[1-46]|10)|2\.\d+)$/;
/** A bad sender or sender's domain; DKIM, SPF, reverse DNS or a sender's null MX; Exchange's "may not send as". */
const OF_SENDER = /^(?:1\.[78]|7\.(?:2[0-7]|60))$/;

/** Of a whole mail. Only what is said once the server has seen the content can be the event's fault. */
function kindOfMailError(error: NodemailerError): FailureKind {
  return error.code === 'EMESSAGE' ? kindOf(error) : 'unavailable';
}

/** `hasTakenAny` says that the server took the mail for someone, which clears the sender. */
function kindOfRecipientError(error: NodemailerError, hasTakenAny: boolean): FailureKind {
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

const DEFAULT_SUBJECT = parseTemplate('Event from {$from}');
const DEFAULT_TEXT = parseTemplate('{$json}');
const LONGEST_SUBJECT = 250;
/** So that an encoded word, with its markers, stays within the 75 characters of RFC 2047. */
const ENCODED_WORD = 52;

export class Email implements Target {
  constructor(private readonly settings: EmailSettings) {}

  prepare(event: PublishedEvent, key: string): Attempt {
    const { from, to, subject = DEFAULT_SUBJECT, text = DEFAULT_TEXT } = this.settings;
    const mail: SendMailOptions = {
      from,
      to: [...to],
      subject: subjectOf(render(subject, event)),
      text: render(text, event),
      messageId: `<${key}@${from.address.split('@')[1]}>`,
      date: new Date(Date.now() - event.age),
      // RFC 3834: no holiday notice should answer it.
      headers: { 'Auto-Submitted': 'auto-generated' },
    };
    // A server answers for each recipient. Those who have the mail must not get it again for the sake of the others.
    let waiting = [...new Set(to.map(({ address }) => address.replace(/@.*/, (domain) => domain.toLowerCase())))];
    const refusals: string[] = [];
    let hasTakenAny = false;
    return async (signal) => {
      const errors = await this.#send({ ...mail, envelope: { from: from.address, to: waiting } }, signal);
      hasTakenAny ||= errors.length < waiting.length;
      const kindOf = (error: NodemailerError): FailureKind => kindOfRecipientError(error, hasTakenAny);
      const describe = ({ recipient, response }: NodemailerError): string => `${recipient}: ${response}`;
      refusals.push(...errors.filter((error) => kindOf(error) === 'rejected').map(describe));
      const deferred = errors.filter((error) => kindOf(error) !== 'rejected');
      waiting = deferred.flatMap(({ recipient }) => recipient ?? []);
      if (refusals.length + deferred.length === 0) return;
      const reasons = [...refusals, ...deferred.map(describe)].join('; ');
      throw new Failure(
        (['unavailable', 'failed'] as const).find((kind) => deferred.map(kindOf).includes(kind)) ?? 'rejected',
        `The mail server did not take it for ${reasons}`,
      );
    };
  }

  /** Each mail has a connection of its own. */
  close(): void {}

  /** Resolves to the errors of the recipients who did not get it. */
  async #send(mail: SendMailOptions, signal: AbortSignal): Promise<readonly NodemailerError[]> {
    const { server, user, password, ehlo, insecure = server.isLocal } = this.settings;
    const { host, port, isSecure } = server;
    // Nodemailer takes no signal, so it is handed a socket that does.
    const connection = connect({ host, port, signal, noDelay: true }).on('error', () => {});
    let isSending = false;
    try {
      await once(connection, 'connect');
      const transport = createTransport({
        connection,
        name: ehlo ?? ownName(connection),
        host,
        port,
        secure: isSecure,
        requireTLS: !insecure,
        ignoreTLS: insecure,
        auth: user === undefined ? undefined : { user, pass: password },
      });
      transport.use('stream', ({ message }, done) => {
        // Called once the greeting, TLS and the login are over.
        message.processFunc((content) => {
          isSending = true;
          return content;
        });
        done();
      });
      return (await transport.sendMail(mail)).rejectedErrors ?? [];
    } catch (thrown) {
      const error: NodemailerError = thrown instanceof Error ? thrown : new Error(messageOf(thrown));
      if (error.rejectedErrors !== undefined) return error.rejectedErrors;
      // The answer to a login may repeat it in base64.
      const detail = error.code === 'EAUTH' ? `it refused the login (${error.responseCode})` : error.message;
      const cause = signal.aborted ? messageOf(signal.reason) : detail || systemCodeOf(error);
      const isCutShort = isSending && error.command === 'CONN' && error.responseCode === undefined;
      throw new Failure(isCutShort ? 'failed' : kindOfMailError(error), `The mail server did not take it: ${cause}.`);
    } finally {
      // Nodemailer ends it in good order, but a server that never closes its side must not keep the process alive.
      connection.destroySoon();
    }
  }
}

/** RFC 5321 asks for the machine's full name, or failing that for its address. */
function ownName({ localAddress = '' }: Socket): string {
  const name = hostname();
  if (isFullName(name)) return name;
  return isIPv6(localAddress) ? `[IPv6:${localAddress.replace(/%.*/, '')}]` : `[${localAddress}]`;
}

function subjectOf(text: string): string {
  const line = text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]+/gu, ' ');
  const subject = line.length > LONGEST_SUBJECT ? `${line.slice(0, LONGEST_SUBJECT - 1).toWellFormed()}…` : line;
  // A mail program would decode text that looks like an encoded word, line breaks and all.
  return subject.includes('=?') ? encodeWord(subject, 'B', ENCODED_WORD) : subject;
}

import { ErrorWithReasonCode } from 'mqtt';
import { generate, type IPublishPacket } from 'mqtt-packet';
import type { PublishedEvent } from '../../../device/api/events/publish-subscribe.js';
import type { Logger } from '../../../shared/base/log.js';
import { type Attempt, Failure, type FailureKind, type Target } from '../target.js';
import { parseTemplate, render } from '../template.js';
import { brokerName, CAME_FROM, describeFault, FORWARDED, Session } from './session.js';
import type { ToMqttSettings } from './settings.js';
import { topicFor } from './topics.js';

const DEFAULT_PAYLOAD = parseTemplate('{$json}');
const PUBACK = 0x40;
const TOO_LARGE = 0x95;
/** MQTT 5's reason codes: not authorised, a bad topic, too large, a bad payload. */
const ABOUT_THE_EVENT = [0x87, 0x90, TOO_LARGE, 0x99];
/** Busy, shutting down, the rate is too high, over quota. */
const BUSY = [0x89, 0x8b, 0x96, 0x97];

export class ToMqtt implements Target {
  #session: Session | undefined;

  constructor(
    private readonly settings: ToMqttSettings,
    private readonly deviceId: string,
    private readonly log: Logger,
  ) {}

  prepare(event: PublishedEvent, key: string): Attempt {
    const { settings } = this;
    if (event.metadata[CAME_FROM] === brokerName(settings)) return async () => {};
    const topic = topicFor(settings.topic, event);
    const payload = render(settings.payload ?? DEFAULT_PAYLOAD, event);
    const properties = {
      userProperties: { [FORWARDED]: key, ...(event.degree < 1 && { 'esperanto-degree': String(event.degree) }) },
      ...(settings.payload === undefined && { contentType: 'application/json' }),
    };
    return async (signal) => {
      const session = await this.#connected(signal);
      const { largestPacketBytes, acknowledges, retains } = session.abilities;
      const options = { qos: acknowledges ? 1 : 0, retain: retains && settings.retain === true, properties } as const;
      // A broker may just hang up on such a packet, which would look like any other failure.
      if (largestPacketBytes < Infinity && sizeOf({ topic, payload, ...options }) > largestPacketBytes)
        throw new Failure('rejected', `It is too large for the broker, which takes ${largestPacketBytes} bytes.`);
      try {
        await session.during(session.client.publishAsync(topic, payload, options), signal);
        // At QoS 0 nothing answers a message, and one that is still in a buffer is lost with the connection.
        if (!acknowledges) await session.ping(signal);
      } catch (thrown) {
        throw new Failure(kindOf(thrown), `The broker did not take it: ${describeFault(thrown)}.`);
      }
    };
  }

  close(): void {
    this.#session?.end();
  }

  async #connected(signal: AbortSignal): Promise<Session> {
    if (this.#session?.isOver === false) return this.#session;
    // The mediator keeps what the broker has not acknowledged, so this direction needs no session at the broker.
    const session = (this.#session = new Session(this.settings, this.deviceId, { clean: true }));
    try {
      await session.open(signal);
    } catch (thrown) {
      throw new Failure('unavailable', `No connection to the broker: ${describeFault(thrown)}.`);
    }
    heedSizeRefusals(session);
    const { acknowledges, retains } = session.abilities;
    if (!acknowledges) this.log.warn({}, 'The broker has no QoS 1, so messages go at QoS 0.');
    if (!retains && this.settings.retain === true)
      this.log.warn({}, 'The broker retains nothing, so messages reach only its present subscribers.');
    return session;
  }
}

/**
 * Mosquitto does not announce its `message_size_limit`, and refuses with a code that a PUBACK may not have. MQTT.js takes
 * that for a broken connection, and drops the code. With one message in flight, the answer is a chunk of its own.
 */
function heedSizeRefusals(session: Session): void {
  session.client.stream.prependListener('data', ([type, , , , reasonCode]: Buffer) => {
    if (type === PUBACK && reasonCode === TOO_LARGE) session.end(new ErrorWithReasonCode('it is too large', TOO_LARGE));
  });
}

/** The broker's limit counts the header and the properties too. */
function sizeOf(message: Omit<IPublishPacket, 'cmd' | 'dup'>): number {
  return generate({ ...message, cmd: 'publish', dup: false, messageId: 1 }, { protocolVersion: 5 }).length;
}

function kindOf(thrown: unknown): FailureKind {
  const code = thrown instanceof ErrorWithReasonCode ? thrown.code : 0;
  return ABOUT_THE_EVENT.includes(code) ? 'rejected' : BUSY.includes(code) ? 'unavailable' : 'failed';
}

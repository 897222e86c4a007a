import { ErrorWithReasonCode } from 'mqtt';
import type { PublishedEvent } from '../../device/events/publish-subscribe.js';
import { Failure, type FailureKind } from '../failure.js';
import type { Attempt, Target } from '../target.js';
import { parseTemplate, render } from '../template.js';
import { brokerName, CAME_FROM, describeFault, FORWARDED, Session } from './session.js';
import type { ToMqttSettings } from './settings.js';
import { topicFor } from './topics.js';

const DEFAULT_PAYLOAD = parseTemplate('{$json}');
/** MQTT 5's reason codes: not authorised, a bad topic, too large, a bad payload. */
const ABOUT_THE_EVENT = [0x87, 0x90, 0x95, 0x99];
/** Busy, shutting down, the rate is too high, over quota. */
const BUSY = [0x89, 0x8b, 0x96, 0x97];

export class ToMqtt implements Target {
  #session: Session | undefined;

  constructor(
    private readonly settings: ToMqttSettings,
    private readonly deviceId: string,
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
      // A broker may just hang up on such a packet, which would look like any other failure.
      if (Buffer.byteLength(topic) + Buffer.byteLength(payload) > session.largestPacketBytes)
        throw new Failure(
          'rejected',
          `It is too large for the broker, which takes ${session.largestPacketBytes} bytes.`,
        );
      try {
        const options = { qos: 1, retain: settings.retain ?? false, properties } as const;
        await session.during(session.client.publishAsync(topic, payload, options), signal);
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
      return session;
    } catch (thrown) {
      throw new Failure('unavailable', `No connection to the broker: ${describeFault(thrown)}.`);
    }
  }
}

function kindOf(thrown: unknown): FailureKind {
  const code = thrown instanceof ErrorWithReasonCode ? thrown.code : 0;
  return ABOUT_THE_EVENT.includes(code) ? 'rejected' : BUSY.includes(code) ? 'unavailable' : 'failed';
}

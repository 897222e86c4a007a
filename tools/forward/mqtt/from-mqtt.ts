import { setTimeout as sleep } from 'node:timers/promises';
import type { IPublishPacket } from 'mqtt';
import type { Device } from '../../../device/api/device.js';
import { EsperantoError, messageOf, quote } from '../../../shared/base/errors.js';
import { paramsFromForeignJson, toJson } from '../../../shared/protocol/json/json-form.js';
import { parseJson } from '../../../shared/protocol/json/json-text.js';
import type { Params, Value } from '../../../shared/protocol/values/params.js';
import type { RouteSender } from '../route-sender.js';
import { type Attempt, Failure } from '../target.js';
import { brokerName, CAME_FROM, describeFault, FORWARDED, Session } from './session.js';
import type { FromMqttSettings } from './settings.js';
import { attributesIn } from './topics.js';

// A broker's message as an event's attributes.

/** That of a tuple. */
const LARGEST_PAYLOAD_BYTES = 16 * 1024 * 1024;

function attributesOf(topic: string, payload: Buffer, settings: FromMqttSettings): Params {
  const { numbers = [], format = 'json' } = settings;
  const levels = attributesIn(topic, settings.topic);
  if (levels === undefined)
    throw new Failure('rejected', "The broker's session still has an earlier topic. Give the route a new clientId.");
  const named = Array.from(levels, ([name, text]): [string, Value] => [
    name,
    numbers.includes(name) ? numberOf(text) : text,
  ]);
  // A broker's access rules vouch for the topic, so a payload must not overrule it.
  return { ...contentOf(payload, format), ...Object.fromEntries(named) };
}

function numberOf(level: string): number {
  if (/^-?\d+(?:\.\d+)?$/.test(level) && Number.isSafeInteger(Math.trunc(Number(level)))) return Number(level);
  throw new Failure('rejected', `The topic's level ${quote(level)} is not a number that a double holds.`);
}

function contentOf(payload: Buffer, format: FromMqttSettings['format']): Params {
  if (payload.length > LARGEST_PAYLOAD_BYTES) throw new Failure('rejected', 'The payload is larger than 16 MiB.');
  if (payload.length === 0) return {};
  if (format === 'bytes') return { value: payload };
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(payload);
    if (format === 'text') return { value: text };
    const json = parseJson(text, 'payload');
    return paramsFromForeignJson(json instanceof Map ? json : new Map([['value', json]]));
  } catch (thrown) {
    throw new Failure('rejected', `The payload is not ${format}, so set the route's format. ${messageOf(thrown)}`);
  }
}

/** An empty retained message clears its topic, as a short lease clears a retain key. */
const CLEARING_LEASE_MS = 1_000;
/** A connection that ends sooner counts as a failure, so that two clients with one id do not fight at full speed. */
const STEADY_MS = 10_000;
const FAREWELL_MS = 500;

interface Taken {
  readonly packet: IPublishPacket;
  /** False if the route stopped first. */
  readonly isSafe: Promise<boolean>;
}

/** Publishes a broker's messages as events, and acknowledges each once a mediator has it. */
export class FromMqtt {
  #session: Session | undefined;
  /** The message in hand. It outlasts its connection, since the broker sends it again on the next. */
  #unacknowledged: Taken | undefined;

  constructor(
    private readonly settings: FromMqttSettings,
    private readonly sessionMs: number,
    private readonly device: Device,
    private readonly sender: RouteSender,
  ) {}

  /** Stays subscribed until the sender stops. */
  async run(): Promise<void> {
    const { sender, sessionMs, settings } = this;
    const properties = { sessionExpiryInterval: Math.ceil(sessionMs / 1000) };
    for (let failures = 0; !sender.isStopping; failures++) {
      const session = (this.#session = new Session(settings, this.device.id, { clean: false, properties }));
      session.client.handleMessage = (packet, acknowledge) => void this.#take(packet, session, acknowledge);
      let subscribedAtMs = Infinity;
      try {
        await session.open();
        // Retained messages come with the first subscription only, and keep their flag when they come live.
        await session.during(session.client.subscribeAsync(settings.topic.filter, { qos: 1, rh: 1, rap: true }));
        subscribedAtMs = performance.now();
        sender.log.info({}, 'Subscribed at the broker.');
        await session.during(new Promise(() => {}));
      } catch (thrown) {
        session.end();
        if (performance.now() - subscribedAtMs > STEADY_MS) failures = 0;
        await sender.backOff(
          new Failure('unavailable', `No subscription at the broker: ${describeFault(thrown)}.`),
          failures,
        );
      }
    }
  }

  /** Says goodbye if it can, so that the last acknowledgement is not cut off. */
  async close(): Promise<void> {
    const session = this.#session;
    if (session === undefined) return;
    if (session.client.connected)
      await Promise.race([session.client.endAsync(), sleep(FAREWELL_MS, 0, { ref: false })]);
    session.end();
    session.client.stream.destroy();
  }

  /** MQTT.js reads no further packet until this one is acknowledged, which keeps the order. */
  async #take(packet: IPublishPacket, session: Session, acknowledge: () => void): Promise<void> {
    if (packet.properties?.userProperties?.[FORWARDED] !== undefined) return acknowledge();
    const earlier = this.#unacknowledged;
    const isSafe =
      earlier !== undefined && isRepeatOf(earlier.packet, packet)
        ? earlier.isSafe
        : this.#publishAfter(earlier, packet);
    this.#unacknowledged = { packet, isSafe };
    if (!(await isSafe) || session.isOver) return;
    this.#unacknowledged = undefined;
    acknowledge();
  }

  async #publishAfter(earlier: Taken | undefined, packet: IPublishPacket): Promise<boolean> {
    await earlier?.isSafe;
    const payload = Buffer.from(packet.payload);
    return this.sender.deliver(
      () => this.#prepare(packet, payload),
      () => ({ topic: packet.topic, payload: toJson(payload) }),
    );
  }

  #prepare({ topic, retain }: IPublishPacket, payload: Buffer): Attempt {
    const { settings } = this;
    const attributes = attributesOf(topic, payload, settings);
    const isRetained = retain && settings.retain === true;
    const options = {
      metadata: { [CAME_FROM]: brokerName(settings) },
      retain: isRetained ? topic : undefined,
      lease: isRetained && payload.length === 0 ? CLEARING_LEASE_MS : settings.eventLease,
    };
    return async (signal) => {
      try {
        await this.device.publish(attributes, { ...options, until: 'stored', signal });
      } catch (thrown) {
        const code = thrown instanceof EsperantoError ? thrown.code : 'unknown';
        const kind =
          code === 'invalid_argument' ? 'rejected' : code === 'resource_exhausted' ? 'failed' : 'unavailable';
        throw new Failure(kind, `It was not published: ${messageOf(thrown)}`);
      }
    };
  }
}

function isRepeatOf(earlier: IPublishPacket, { dup, messageId, topic, payload }: IPublishPacket): boolean {
  const isSame = messageId === earlier.messageId && topic === earlier.topic;
  return dup && isSame && Buffer.from(payload).equals(Buffer.from(earlier.payload));
}

import { connect, ErrorWithReasonCode, type IClientOptions, type IConnackPacket, type MqttClient } from 'mqtt';
import { formatEndpoint } from '../../../shared/base/endpoint.js';
import { messageOf, systemCodeOf } from '../../../shared/base/errors.js';
import type { BrokerSettings } from './settings.js';

/** The user property on each message that a forwarder sent. No forwarder brings such a message back. */
export const FORWARDED = 'esperanto-key';
/** The metadata on each event that came from a broker. No forwarder sends it back to that broker. */
export const CAME_FROM = 'mqtt-broker';

export function brokerName({ broker }: BrokerSettings): string {
  return formatEndpoint(broker.isLocal ? { host: 'localhost', port: broker.port } : broker);
}

/** What a broker announces of itself on connecting. */
export interface Abilities {
  readonly largestPacketBytes: number;
  /** False if it has only QoS 0. */
  readonly acknowledges: boolean;
  readonly retains: boolean;
}

/** One connection to a broker. MQTT.js would reconnect and resend by itself, beside the route's own retries. */
export class Session {
  readonly client: MqttClient;
  readonly #connected: Promise<IConnackPacket>;
  readonly #waiting = new Set<(cause: Error) => void>();
  /** The broker answers pings in order, MQTT.js's own among them. */
  #unansweredPings = 0;
  #whenAnswered: (() => void) | undefined;
  #cause: Error | undefined;
  #abilities: Abilities = { largestPacketBytes: Infinity, acknowledges: true, retains: true };

  constructor(settings: BrokerSettings, deviceId: string, options: IClientOptions) {
    const { broker, user, password, clientId = deviceId } = settings;
    this.client = connect({
      protocol: broker.isSecure ? 'mqtts' : 'mqtt',
      host: broker.host,
      port: broker.port,
      // Only MQTT 5 has properties, which stop echoes, and says why a message was refused.
      protocolVersion: 5,
      clientId,
      username: user,
      password,
      reconnectPeriod: 0,
      ...options,
    });
    this.#connected = new Promise((resolve) => this.client.once('connect', resolve));
    this.client.on('error', (error) => this.end(error));
    this.client.on('disconnect', ({ reasonCode = 0 }) =>
      this.end(new ErrorWithReasonCode(`it disconnected with reason code ${reasonCode}`, reasonCode)),
    );
    this.client.on('packetsend', ({ cmd }) => cmd === 'pingreq' && this.#unansweredPings++);
    this.client.on('packetreceive', ({ cmd }) => {
      if (cmd === 'pingresp' && --this.#unansweredPings <= 0) this.#whenAnswered?.();
    });
    // MQTT.js reports a refused login just after it has closed the connection.
    this.client.on('close', () => setImmediate(() => this.end()));
  }

  get isOver(): boolean {
    return this.#cause !== undefined;
  }

  get abilities(): Abilities {
    return this.#abilities;
  }

  async open(signal?: AbortSignal): Promise<void> {
    const { properties } = await this.during(this.#connected, signal);
    this.#abilities = {
      largestPacketBytes: properties?.maximumPacketSize ?? Infinity,
      acknowledges: properties?.maximumQoS !== 0,
      retains: properties?.retainAvailable !== false,
    };
  }

  /** Resolves once the broker has read all that was sent before. */
  ping(signal: AbortSignal): Promise<void> {
    const answered = new Promise<void>((resolve) => (this.#whenAnswered = resolve));
    this.client.sendPing();
    return this.during(answered, signal);
  }

  /** Waits for `work`, but rejects if the connection ends first. The signal ends the connection. */
  during<T>(work: Promise<T>, signal?: AbortSignal): Promise<T> {
    return new Promise((resolve, reject) => {
      const abort = (): void => this.end(new Error(messageOf(signal?.reason)));
      const forget = (): void => {
        this.#waiting.delete(fail);
        signal?.removeEventListener('abort', abort);
      };
      const fail = (cause: Error): void => {
        forget();
        reject(cause);
      };
      void work.finally(forget).then(resolve, reject);
      if (this.#cause !== undefined) return reject(this.#cause);
      this.#waiting.add(fail);
      signal?.addEventListener('abort', abort);
    });
  }

  end(cause = new Error('the connection closed')): void {
    if (this.#cause !== undefined) return;
    this.#cause = cause;
    for (const fail of this.#waiting) fail(cause);
    this.client.end(true);
  }
}

export function describeFault(thrown: unknown): string {
  return messageOf(thrown) || (systemCodeOf(thrown) ?? 'it cannot be reached');
}

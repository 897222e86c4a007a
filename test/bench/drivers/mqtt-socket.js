import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { connect as connectTls, createSecureContext } from 'node:tls';

/** Making a context takes longer than a handshake, so the clients of a process share one. */
const contexts = {};

/** For `new MqttClient`. MQTT.js leaves Nagle's algorithm on, which would add 40 ms to a round trip. */
export function mqttSocket({ host, port, certificate }) {
  if (!certificate) return connect({ host, port, noDelay: true });
  contexts[certificate] ??= createSecureContext({ ca: readFileSync(certificate), minVersion: 'TLSv1.3' });
  return connectTls({ host, port, secureContext: contexts[certificate] }).setNoDelay();
}

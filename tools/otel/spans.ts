// Names and attributes follow OpenTelemetry's semantic conventions 1.45: RPC for methods, messaging for the rest.
import { type Attributes, type Context, type Span, SpanKind, SpanStatusCode, type Tracer } from '@opentelemetry/api';
import type { CallDescription, CallOutcome, IncomingCall, OutgoingCall } from '../../device/api/interceptors/types.js';
import { EsperantoError, messageOf } from '../../shared/base/errors.js';

type Direction = 'outgoing' | 'incoming';

const SYSTEM = 'esperanto';
const KINDS = {
  outgoing: { answered: SpanKind.CLIENT, oneWay: SpanKind.PRODUCER },
  incoming: { answered: SpanKind.SERVER, oneWay: SpanKind.CONSUMER },
} as const;

export function startSpan(tracer: Tracer, call: CallDescription, direction: Direction, parent: Context): Span {
  const { style, device, from, to, source } = call;
  const kind = KINDS[direction][style === 'reqres' || style === 'solres' ? 'answered' : 'oneWay'];
  const [name, conventional] = isMethod(call) ? asRpc(call) : asMessage(call, direction);
  const attributes = {
    ...conventional,
    'esperanto.style': style,
    'esperanto.device': device,
    'esperanto.from': from,
    ...(to !== '' && { 'esperanto.to': to }),
    ...(source !== '' && { 'esperanto.source': source }),
  };
  return tracer.startSpan(name, { kind, attributes }, parent);
}

export function endSpan(span: Span, call: IncomingCall | OutgoingCall, outcome: CallOutcome): void {
  span.setAttributes({ 'esperanto.call.id': call.id });
  if (isMethod(call)) span.setAttribute('rpc.status_code', statusCodeOf(outcome));
  else span.setAttributes({ 'messaging.message.id': call.id });
  if (!outcome.ok) {
    const { error } = outcome;
    const isCoded = error instanceof EsperantoError;
    span.setAttribute('error.type', isCoded ? statusCodeOf(outcome) : error instanceof Error ? error.name : '_OTHER');
    if (isCoded) span.setAttribute('esperanto.may_have_run', error.mayHaveRun);
    span.setStatus({ code: SpanStatusCode.ERROR, message: messageOf(error) });
  }
  span.end();
}

function isMethod({ method }: CallDescription): boolean {
  return method !== '';
}

function asRpc(call: CallDescription): [string, Attributes] {
  const method = `${call.interface}/${call.method}`;
  return [method, { 'rpc.system.name': SYSTEM, 'rpc.method': method }];
}

function asMessage({ style, to }: CallDescription, direction: Direction): [string, Attributes] {
  const operation = direction === 'incoming' ? 'process' : style === 'event' ? 'publish' : 'write';
  const attributes = {
    'messaging.system.name': SYSTEM,
    'messaging.operation.name': operation,
    'messaging.operation.type': direction === 'incoming' ? 'process' : 'send',
    ...(to !== '' && { 'messaging.destination.name': to }),
  };
  // A fleet has too many devices for each to have a span name of its own.
  return [/^(space|group):/.test(to) ? `${operation} ${to}` : operation, attributes];
}

function statusCodeOf(outcome: CallOutcome): string {
  if (outcome.ok) return 'OK';
  return outcome.error instanceof EsperantoError ? outcome.error.code.toUpperCase() : 'UNKNOWN';
}

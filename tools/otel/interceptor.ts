import {
  type Attributes,
  type Context,
  context,
  defaultTextMapGetter,
  diag,
  propagation,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  type TextMapPropagator,
  type TextMapSetter,
  trace,
  type Tracer,
  type TracerProvider,
} from '@opentelemetry/api';
import type {
  CallDescription,
  CallOutcome,
  IncomingCall,
  Interceptor,
  OutgoingCall,
} from '../../device/api/interceptors.js';
import { EsperantoError, invalid, messageOf, quote } from '../../shared/base/errors.js';
import { checkOptionNames } from '../../shared/base/spelling.js';

// Names and attributes follow OpenTelemetry's semantic conventions 1.45: RPC for methods, messaging for the rest.

type Direction = 'outgoing' | 'incoming';

const SYSTEM = 'esperanto';
const KINDS = {
  outgoing: { answered: SpanKind.CLIENT, oneWay: SpanKind.PRODUCER },
  incoming: { answered: SpanKind.SERVER, oneWay: SpanKind.CONSUMER },
} as const;

function startSpan(tracer: Tracer, call: CallDescription, direction: Direction, parent: Context): Span {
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

function endSpan(span: Span, call: IncomingCall | OutgoingCall, outcome: CallOutcome): void {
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

export interface OpenTelemetryOptions {
  /** The global one, unless given. */
  tracerProvider?: TracerProvider;
  /** The global one, unless given. The SDK registers W3C trace context and baggage. */
  propagator?: TextMapPropagator;
}

/** A call whose metadata has no room goes without the entry: tracing must not make it fail. */
const SETTER: TextMapSetter<OutgoingCall> = {
  set(call, key, value) {
    try {
      call.setMetadata(key, value);
    } catch (error) {
      diag.warn(`esperanto-broker left out ${quote(key)}: ${messageOf(error)}`);
    }
  },
};

/** An interceptor that makes a span for each call and each handler, and carries the trace context from one to the other. */
export function openTelemetry(options: OpenTelemetryOptions = {}): Interceptor {
  checkOptionNames(options, ['tracerProvider', 'propagator'], 'openTelemetry');
  const { tracerProvider = trace, propagator = propagation } = options;
  if (typeof tracerProvider?.getTracer !== 'function')
    throw invalid(`tracerProvider is ${quote(tracerProvider)}. Give a TracerProvider, or leave it out.`);
  if (typeof propagator?.inject !== 'function' || typeof propagator.extract !== 'function')
    throw invalid(`propagator is ${quote(propagator)}. Give a TextMapPropagator, or leave it out.`);
  const tracer = tracerProvider.getTracer('esperanto-broker');
  const extract = (base: Context, { metadata }: CallDescription): Context =>
    attempt(() => propagator.extract(base, metadata, defaultTextMapGetter)) ?? base;

  return {
    outgoing(call) {
      const active = context.active();
      // Outside any span a caller may name the parent itself, by passing on the metadata of a tuple that it took.
      const parent = trace.getSpan(active) === undefined ? extract(active, call) : active;
      const span = startSpan(tracer, call, 'outgoing', parent);
      attempt(() => propagator.inject(trace.setSpan(parent, span), call, SETTER));
      return { ended: (outcome) => endSpan(span, call, outcome) };
    },
    incoming(call) {
      // Whatever is active here belongs to the code that opened the socket, or to the handler that ended last.
      const parent = extract(ROOT_CONTEXT, call);
      const span = startSpan(tracer, call, 'incoming', parent);
      span.setAttributes({ 'esperanto.redelivered': call.redelivered, 'esperanto.late': call.late });
      return {
        around: (run) => context.with(trace.setSpan(parent, span), run),
        ended: (outcome) => endSpan(span, call, outcome),
      };
    },
  };
}

/** A propagator that chokes on what a sender wrote would otherwise refuse the call. */
function attempt<Result>(propagate: () => Result): Result | undefined {
  try {
    return propagate();
  } catch (error) {
    return void diag.warn(`esperanto-broker could not carry a trace context: ${messageOf(error)}`);
  }
}

import {
  type Context,
  context,
  defaultTextMapGetter,
  diag,
  propagation,
  ROOT_CONTEXT,
  type TextMapPropagator,
  type TextMapSetter,
  trace,
  type TracerProvider,
} from '@opentelemetry/api';
import type { CallDescription, Interceptor, OutgoingCall } from '../../device/api/interceptors/types.js';
import { invalid, messageOf, quote } from '../../shared/base/errors.js';
import { checkOptionNames } from '../../shared/base/spelling.js';
import { endSpan, startSpan } from './spans.js';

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

export { openTelemetry, type OpenTelemetryOptions } from './interceptor.js';

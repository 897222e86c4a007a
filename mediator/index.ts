export { EsperantoError } from '../shared/base/errors.js';
export type { Logger } from '../shared/base/log.js';
export type { DeadCause, DeadLetterAdmin, DeadLetterView } from './api-views.js';
export type { MediatorLimits } from './contracts.js';
export type { DrainOptions, DrainReport, RetirementResult, RetireOptions } from './host/feature-exports.js';
export { startMediator } from './host/load.js';
export type { MediatorOptions } from './host/settings.js';
export type { RunningMediator } from './host/start.js';

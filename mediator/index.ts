export { EsperantoError } from '../shared/base/errors.js';
export type { Logger } from '../shared/base/log.js';
export type { MediatorLimits } from './contracts.js';
export type { DrainOptions, DrainReport, RetirementResult, RetireOptions } from './host/feature-exports.js';
export type { MediatorOptions } from './host/settings.js';
export { startMediator, type RunningMediator } from './host/start.js';

export { EsperantoError } from '../platform/errors.js';
export type { Logger } from '../platform/log.js';
export type { DrainOptions, DrainReport } from './drain/report.js';
export type { MediatorLimits } from './limits.js';
export type { RetirementResult, RetireOptions } from './retirement/retiring.js';
export type { MediatorOptions } from './start-options.js';
export { startMediator, type RunningMediator } from './start.js';

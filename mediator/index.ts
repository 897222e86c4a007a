export { EsperantoError } from '../shared/base/errors.js';
export type { Logger } from '../shared/base/log.js';
export type { DrainOptions, DrainReport } from './features/maintenance/report.js';
export type { MediatorLimits } from './contracts.js';
export type { RetirementResult, RetireOptions } from './features/maintenance/retiring.js';
export type { MediatorOptions } from './host/start-options.js';
export { startMediator, type RunningMediator } from './host/start.js';

export { EsperantoError } from '../shared/base/errors.js';
export type { Logger } from '../shared/base/log.js';
export type { DrainOptions, DrainReport } from './features/maintenance/drain.js';
export type { MediatorLimits } from './contracts.js';
export type { RetirementResult, RetireOptions } from './features/maintenance/retiring.js';
export type { MediatorOptions } from './host/settings.js';
export { startMediator, type RunningMediator } from './host/start.js';

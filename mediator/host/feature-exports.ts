// What the tools and the package use of the features, which they do not import themselves. None of it loads a mediator.
export {
  checkLinks,
  DIRECTIONS,
  faultOfLinkFilter,
  type LinkOptions,
  type LinkTable,
} from '../features/link-filters/settings.js';
export {
  CSV_HEADER,
  csvLine,
  parseUsageQuery,
  settleUsage,
  type UsageOptions,
  type UsageRow,
  type UsageTerms,
} from '../features/usage/formats.js';
export type { DrainOptions, DrainReport } from '../features/maintenance/drain.js';
export type { RetirementResult, RetireOptions } from '../features/maintenance/retiring.js';

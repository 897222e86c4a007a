import { BACKUP_ROUTES } from './backup.js';
import { API_ROUTES } from './console/api.js';
import { CONSOLE_ROUTES } from './console/assets.js';
import { DRAIN_ROUTES } from './drain.js';
import { HEALTH_ROUTES } from './health.js';
import { METRICS_ROUTES } from './metrics.js';
import { RETIREMENT_ROUTES } from './retirements.js';
import { REVOCATION_ROUTES } from './revocations.js';
import type { Route } from './route.js';
import { USAGE_ROUTES } from './usage.js';

export const ROUTES: ReadonlyMap<string, Route> = new Map(
  Object.entries({
    ...HEALTH_ROUTES,
    ...METRICS_ROUTES,
    ...BACKUP_ROUTES,
    ...REVOCATION_ROUTES,
    ...RETIREMENT_ROUTES,
    ...DRAIN_ROUTES,
    ...USAGE_ROUTES,
    ...API_ROUTES,
    ...CONSOLE_ROUTES,
  }),
);

import { HEALTH_ROUTES } from './health.js';
import { REVOCATION_ROUTES } from './revocations.js';
import type { Route } from './route.js';

export const ROUTES: ReadonlyMap<string, Route> = new Map(
  Object.entries({
    ...HEALTH_ROUTES,
    ...REVOCATION_ROUTES,
  }),
);

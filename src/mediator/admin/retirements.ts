import type { Retiring } from '../retirement/retiring.js';
import { failure } from './reply.js';
import type { Answer, Routes } from './route.js';

export const RETIREMENT_ROUTES: Routes = {
  'GET /retirements': {
    answer: (subject) => ({ status: 200, body: { retirements: subject.mediator().retiring.list() } }),
  },
  'GET /retirements/plan': { answer: forDomain((retiring, domain) => retiring.plan(domain)) },
  'POST /retirements': { answer: forDomain((retiring, domain) => retiring.retire(domain)) },
};

function forDomain(act: (retiring: Retiring, domain: string) => Promise<object>): Answer {
  return async (subject, _request, query) => {
    // A realm does not obey whoever merely has an account on this machine.
    if (subject.isInRealm && !subject.hasToken) {
      const remedy = 'Start the mediator with --admin-token-file, and give the command the same.';
      return failure(403, 'permission_denied', `In a realm, retiring a domain needs an admin token. ${remedy}`);
    }
    return { status: 200, body: await act(subject.mediator().retiring, query.get('domain') ?? '') };
  };
}

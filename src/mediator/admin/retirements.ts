import type { Retiring } from '../retirement/retiring.js';
import { requireTokenInRealm } from './guard.js';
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
    requireTokenInRealm(subject, 'retiring a domain');
    return { status: 200, body: await act(subject.mediator().retiring, query.get('domain') ?? '') };
  };
}

import { invalid, quote } from '../../../shared/base/errors.js';
import type { RetireOptions, Retiring } from '../maintenance/retiring.js';
import type { Answer, Routes } from './route.js';

export const RETIREMENT_ROUTES: Routes = {
  'GET /retirements': {
    answer: (subject) => ({ status: 200, body: { retirements: subject.mediator().retiring.list() } }),
  },
  'GET /retirements/plan': { answer: forDomain((retiring, ...request) => retiring.plan(...request)) },
  'POST /retirements': { answer: forDomain((retiring, ...request) => retiring.retire(...request)) },
};

function forDomain(act: (retiring: Retiring, domain: string, options: RetireOptions) => Promise<object>): Answer {
  return async (subject, _request, query) => {
    const discard = query.get('discard') ?? 'false';
    if (discard !== 'true' && discard !== 'false') throw invalid(`discard is ${quote(discard)}. Give true or false.`);
    const options = { discard: discard === 'true' };
    return { status: 200, body: await act(subject.mediator().retiring, query.get('domain') ?? '', options) };
  };
}

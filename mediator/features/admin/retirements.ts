import { invalid, quote } from '../../../shared/base/errors.js';
import type { Answer, RouteTable } from './route.js';

export const RETIREMENT_ROUTES: RouteTable = {
  'GET /retirements': {
    answer: (subject) => ({ status: 200, body: { retirements: subject.mediator().retiring.list() } }),
  },
  'GET /retirements/plan': { answer: forDomain('plan') },
  'POST /retirements': { answer: forDomain('retire') },
};

function forDomain(action: 'plan' | 'retire'): Answer {
  return async (subject, _request, query) => {
    const discard = query.get('discard') ?? 'false';
    if (discard !== 'true' && discard !== 'false') throw invalid(`discard is ${quote(discard)}. Give true or false.`);
    const options = { discard: discard === 'true' };
    return { status: 200, body: await subject.mediator().retiring[action](query.get('domain') ?? '', options) };
  };
}

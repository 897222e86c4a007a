import type { Routes } from './route.js';

export const RETIREMENT_ROUTES: Routes = {
  'GET /retirements': {
    answer: (subject) => ({ status: 200, body: { retirements: subject.mediator().retiring.list() } }),
  },
  'GET /retirements/plan': {
    answer: async (subject, _request, query) => ({
      status: 200,
      body: await subject.mediator().retiring.plan(query.get('domain') ?? ''),
    }),
  },
  'POST /retirements': {
    answer: async (subject, _request, query) => ({
      status: 200,
      body: await subject.mediator().retiring.retire(query.get('domain') ?? ''),
    }),
  },
};

import { Readable } from 'node:stream';
import { invalid, quote } from '../../../shared/base/errors.js';
import type { Answer, RouteTable } from './route.js';

const USAGE_PARAMETERS = ['from', 'to', 'device', 'format'];
const USAGE_TYPES = { json: 'application/x-ndjson', csv: 'text/csv; charset=utf-8; header=present' };

const sendUsage: Answer = async (subject, _request, query) => {
  const unknown = [...query.keys()].find((key) => !USAGE_PARAMETERS.includes(key));
  if (unknown !== undefined)
    throw invalid(`/usage has no parameter ${quote(unknown)}. It takes ${USAGE_PARAMETERS.join(', ')}.`);
  const format = query.get('format') ?? 'json';
  if (format !== 'json' && format !== 'csv') throw invalid(`format is ${quote(format)}. Give json or csv.`);
  const [from, to] = [query.get('from') ?? undefined, query.get('to') ?? undefined];
  const text = await subject.mediator().exportUsage(format, from, to, query.getAll('device'));
  const headers = { 'esperanto-domain': encodeURIComponent(subject.domain) };
  return { status: 200, type: USAGE_TYPES[format], headers, content: Readable.from(text, { objectMode: false }) };
};

export const USAGE_ROUTES: RouteTable = { 'GET /usage': { answer: sendUsage } };

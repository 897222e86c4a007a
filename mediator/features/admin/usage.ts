import { Readable } from 'node:stream';
import { invalid, quote } from '../../../shared/base/errors.js';
import { CSV_HEADER, csvLine, parseUsageQuery, type UsageRow } from '../usage/export.js';
import type { Answer, Routes } from './route.js';

const PARAMETERS = ['from', 'to', 'device', 'format'];
const FORMATS = new Map([
  ['json', { type: 'application/x-ndjson', head: '', line: (row: UsageRow): string => `${JSON.stringify(row)}\n` }],
  ['csv', { type: 'text/csv; charset=utf-8; header=present', head: CSV_HEADER, line: csvLine }],
]);

const sendUsage: Answer = async (subject, _request, query) => {
  const unknown = [...query.keys()].find((key) => !PARAMETERS.includes(key));
  if (unknown !== undefined)
    throw invalid(`/usage has no parameter ${quote(unknown)}. It takes ${PARAMETERS.join(', ')}.`);
  const format = FORMATS.get(query.get('format') ?? 'json');
  if (format === undefined) throw invalid(`format is ${quote(query.get('format'))}. Give json or csv.`);
  const asked = parseUsageQuery(query.get('from') ?? undefined, query.get('to') ?? undefined, query.getAll('device'));
  const periods = await subject.mediator().usage(asked);
  const { type, head, line } = format;
  async function* text(): AsyncGenerator<string> {
    yield head;
    for await (const rows of periods) yield rows.map(line).join('');
  }
  const headers = { 'esperanto-domain': encodeURIComponent(subject.domain) };
  return { status: 200, type, headers, content: Readable.from(text(), { objectMode: false }) };
};

export const USAGE_ROUTES: Routes = { 'GET /usage': { answer: sendUsage } };

// Turns what a suite measured into medians and verdicts, and those into Markdown.
import { percentile } from './measure.js';

function verdictOf({ value, atLeast, atMost, missing }) {
  if (missing) return 'not measured';
  if (atLeast === undefined && atMost === undefined) return 'reported';
  return value >= (atLeast ?? -Infinity) && value <= (atMost ?? Infinity) ? 'met' : 'missed';
}

export function summarize({ rows, targets }) {
  const withSpread = ([label, { unit, values }]) => [
    label,
    { unit, median: percentile(values, 50), min: Math.min(...values), max: Math.max(...values), values },
  ];
  return {
    rows: rows.map((row) => ({
      ...row,
      figures: Object.fromEntries(Object.entries(row.figures ?? {}).map(withSpread)),
    })),
    targets: targets.map((target) => ({ ...target, verdict: verdictOf(target) })),
  };
}

/** Three significant digits, which is already more than two runs agree on. */
export const formatNumber = (value) => value.toLocaleString('en', { maximumSignificantDigits: 3 });

const withUnit = (value, unit) => formatNumber(value) + (['×', '%', ''].includes(unit) ? unit : ` ${unit}`);

function formatGoal({ atLeast, atMost, unit }) {
  const bounds = Object.entries({ 'at least': atLeast, 'at most': atMost }).filter(([, bound]) => bound !== undefined);
  return bounds.map(([words, bound]) => `${words} ${withUnit(bound, unit)}`).join(', ');
}

function table(head, body) {
  const widths = head.map((_, column) => Math.max(3, ...[head, ...body].map((cells) => cells[column].length)));
  const line = (cells) => `| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`;
  return [head, widths.map((width) => '-'.repeat(width)), ...body].map(line).join('\n');
}

function formatFigure({ median, min, max }) {
  return formatNumber(median) + (min === max ? '' : ` (${formatNumber(min)}–${formatNumber(max)})`);
}

function rowsTable(rows) {
  const columns = [...new Map(rows.flatMap(({ figures }) => Object.entries(figures)))];
  const heading = ([label, { unit }]) =>
    label.toLowerCase().includes(unit.toLowerCase()) ? label : `${label}, ${unit}`;
  const cells = ({ figures }) => columns.map(([label]) => (figures[label] ? formatFigure(figures[label]) : ''));
  return table(
    ['Setup', ...columns.map(heading)],
    rows.map((row) => [row.setup, ...cells(row)]),
  );
}

function targetsTable(targets) {
  const cells = (target) => [
    target.measure,
    target.missing ? '' : withUnit(target.value, target.unit),
    formatGoal(target),
    target.missing ? `${target.verdict}: ${target.missing}` : target.verdict,
  ];
  return table(['Measure', 'Measured', 'Target', 'Result'], targets.map(cells));
}

export function formatSuite({ title, rows, targets }) {
  const measured = rows.filter(({ missing }) => !missing);
  return [
    `### ${title}`,
    measured.length > 0 && rowsTable(measured),
    rows.flatMap(({ setup, missing }) => (missing ? [`- Missing: ${setup}. ${missing}`] : [])).join('\n'),
    targets.length > 0 && targetsTable(targets),
  ]
    .filter(Boolean)
    .join('\n\n');
}

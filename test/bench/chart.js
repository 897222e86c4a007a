// Draws results as panels of bars, in one SVG that needs no font, script or style from elsewhere.
import { formatNumber } from './report.js';

const COLUMNS = 2;
const MARGIN = 20;
const PANEL_WIDTH = 510;
const NAME_WIDTH = 245;
const BAR_WIDTH = 185;
const BAR_HEIGHT = 14;
const LINE_HEIGHT = 20;
const HEADING_HEIGHT = 42;

// It paints its own background, so it stays legible on a page whose theme is not the system's.
const STYLE = `
  text { font: 12px system-ui, sans-serif; fill: #1f2328 }
  .heading { font-size: 13px; font-weight: 600 } .note { font-size: 11px; fill: #59636e }
  .paper { fill: #fff } .ours { fill: #1a7f37 } .peer { fill: #afb8c1 } .spread { stroke: #1f2328 }
  @media (prefers-color-scheme: dark) {
    text { fill: #e6edf3 } .note { fill: #9198a1 }
    .paper { fill: #0d1117 } .ours { fill: #2ea043 } .peer { fill: #59636e } .spread { stroke: #e6edf3 }
  }`;

const escaped = (words) => words.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
const text = (x, y, words, attributes = '') => `<text x="${x}" y="${y}" ${attributes}>${escaped(words)}</text>`;

/** A suite's `charted` figures, or else its first. A figure that only one setup has compares nothing. */
function panelsOf({ title, rows, charted }) {
  const labels = charted ?? rows.flatMap(({ figures }) => Object.keys(figures)).slice(0, 1);
  const barsOf = (label) =>
    rows.filter(({ figures }) => figures[label]).map((row) => ({ ...row, ...row.figures[label] }));
  return labels.map((label) => ({ title, label, bars: barsOf(label) })).filter(({ bars }) => bars.length > 1);
}

function drawPanel({ title, label, bars }, left, top) {
  const [{ unit }] = bars;
  const sense = unit.endsWith('/s') ? 'higher is better' : `${unit}, lower is better`;
  const widthOf = (value) => Math.round((10 * BAR_WIDTH * value) / (Math.max(...bars.map(({ max }) => max)) || 1)) / 10;
  const drawBar = ({ setup, median, min, max }, index) => {
    const [x, y] = [left + NAME_WIDTH, top + HEADING_HEIGHT + index * LINE_HEIGHT];
    const kind = setup.startsWith('Esperanto') ? 'ours' : 'peer';
    return [
      text(x - 8, y + 11, setup, 'text-anchor="end"'),
      `<rect class="${kind}" x="${x}" y="${y}" width="${Math.max(1, widthOf(median))}" height="${BAR_HEIGHT}"/>`,
      `<path class="spread" d="M${x + widthOf(min)} ${y + BAR_HEIGHT / 2}H${x + widthOf(max)}"/>`,
      text(x + widthOf(max) + 6, y + 11, formatNumber(median)),
    ];
  };
  return [
    text(left, top + 13, `${label} (${sense})`, 'class="heading"'),
    text(left, top + 30, title, 'class="note"'),
    ...bars.flatMap(drawBar),
  ];
}

/** `notes` are lines for the foot. */
export function drawChart(suites, notes) {
  const panels = suites.flatMap(panelsOf);
  const parts = [];
  let top = MARGIN;
  while (panels.length > 0) {
    const band = panels.splice(0, COLUMNS);
    parts.push(...band.flatMap((panel, column) => drawPanel(panel, MARGIN + column * PANEL_WIDTH, top)));
    top += HEADING_HEIGHT + Math.max(...band.map(({ bars }) => bars.length)) * LINE_HEIGHT + MARGIN;
  }
  for (const note of notes) parts.push(text(MARGIN, (top += 15), note, 'class="note"'));
  const [width, height] = [2 * MARGIN + COLUMNS * PANEL_WIDTH, top + MARGIN];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}">`,
    '<title>Esperanto Broker beside other systems</title>',
    `<style>${STYLE}\n</style>`,
    `<rect class="paper" width="${width}" height="${height}" rx="6"/>`,
    ...parts,
    '</svg>\n',
  ].join('\n');
}

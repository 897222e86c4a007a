import { createHash } from 'node:crypto';
import { constants } from 'node:fs';
import { access, readFile, stat } from 'node:fs/promises';
import { dirname, extname } from 'node:path';
import { gzipSync } from 'node:zlib';
import { invalid, messageOf, quote, systemCodeOf } from '../../../shared/base/errors.js';
import { packagePath } from '../../../shared/node/files.js';
import type { Report } from './data.js';

/** One page that needs nothing else. `summary` is for readers that run no scripts, such as a mail preview. */
export async function renderReport(report: Report, summary: string): Promise<string> {
  const [script, style] = await Promise.all([asset('report.js'), asset('report.css')]);
  const policy = `default-src 'none'; script-src ${hashOf(script)}; style-src ${hashOf(style)}; base-uri 'none'; form-action 'none'`;
  // Base64 has no character that could end the element, whatever the names and messages hold.
  const data = gzipSync(JSON.stringify(report, toMicroseconds)).toString('base64');
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${escapeText(report.scenario)} · simulation report</title>
<style>${style}</style>
</head>
<body>
<noscript><pre>${escapeText(summary)}

Open this file in a browser, with JavaScript, for the timeline, the charts and the calls.</pre></noscript>
<script type="application/gzip" id="data">${data}</script>
<script type="module">${script}</script>
</body>
</html>
`;
}

/** A browser turns CRLF into LF before it checks the hash. */
async function asset(name: string): Promise<string> {
  return (await readFile(packagePath(`dist/bundle/${name}`), 'utf8')).replace(/\r\n?/g, '\n');
}

function hashOf(text: string): string {
  return `'sha256-${createHash('sha256').update(text).digest('base64')}'`;
}

function escapeText(text: string): string {
  return text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Further digits say nothing, and do not compress. */
function toMicroseconds(_key: string, value: unknown): unknown {
  return typeof value === 'number' && !Number.isInteger(value) ? Math.round(value * 1_000) / 1_000 : value;
}

/** Says at once if a report could not be written there after the run. It leaves the file as it is. */
export async function checkReportPath(path: string): Promise<void> {
  const refuse = (why: string): Error => invalid(`--report is ${quote(path)}, ${why}`);
  // A slip such as `--report scenario.yaml` must not cost anyone a file, and browsers go by the ending.
  if (!/^\.html?$/i.test(extname(path))) throw refuse('which does not end in .html. Give a name like report.html.');
  const folder = dirname(path);
  const found = await stat(path).catch((error: unknown) => {
    if (systemCodeOf(error) === 'ENOENT' || systemCodeOf(error) === 'ENOTDIR') return undefined;
    throw refuse(`which cannot be written: ${messageOf(error)}. Choose another place.`);
  });
  if (found?.isDirectory() === true) throw refuse('which is a folder. Give the name of a file.');
  if ((await stat(folder).catch(() => undefined))?.isDirectory() !== true)
    throw refuse(`but there is no folder ${quote(folder)}. Make it, or choose another place.`);
  await access(found === undefined ? folder : path, constants.W_OK).catch((error: unknown) => {
    throw refuse(`which cannot be written: ${messageOf(error)}. Choose another place.`);
  });
}

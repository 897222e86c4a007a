import { constants } from 'node:fs';
import { access, stat } from 'node:fs/promises';
import { dirname, extname } from 'node:path';
import { invalid, messageOf, quote, systemCodeOf } from '../../../shared/base/errors.js';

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

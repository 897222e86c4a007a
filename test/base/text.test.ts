import { chmodSync } from 'node:fs';
import { Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { readConfigFile } from '../../tools/cli/config-file.js';
import { adminTokenOf } from '../../tools/cli/settings.js';
import { WatchedFile } from '../../mediator/host/realm-files.js';
import { openCredentials } from '../../shared/node/identity/credentials.js';
import { decodeChunks } from '../../shared/node/files.js';
import { parseYaml } from '../../shared/node/yaml-file.js';
import { loadScenario } from '../../tools/sim/scenario/load.js';
import { fileOf, startTool } from '../cli/shell.js';

async function tool(...args: string[]) {
  throw new Error((await startTool(args).exited).stderr);
}

const READERS = {
  'a configuration': readConfigFile,
  'a token': (path) => adminTokenOf({ adminTokenFile: path }),
  'a policy': (path) => new WatchedFile(path, 'policy').read(),
  'a scenario': loadScenario,
  credentials: (path) => openCredentials(path)(),
  JSON: (path) => tool('publish', `@${path}`),
  'JSON lines': (path) => tool('publish', `@${path}`, '--records'),
  'a document': (path) => tool('publish', '--document', path),
  'tuple XML': (path) => tool('space', 'import', path),
};

test.each(Object.entries(READERS))('%s in an encoding that nothing names is refused by name', async (_, read) => {
  const text = '{"unit": "Größe"}\n';
  const oneBadByte = Buffer.concat([Buffer.of(0x80), Buffer.from(text)]);
  for (const bytes of [Buffer.from(text, 'latin1'), Buffer.from('{}\n', 'utf16le'), oneBadByte]) {
    const path = fileOf('saved.txt', bytes);
    chmodSync(path, 0o600);
    await expect(async () => read(path)).rejects.toThrow(`${path} is not UTF-8 text. Save it as UTF-8`);
  }
});

async function streamed(...chunks: Uint8Array[]) {
  let text = '';
  for await (const piece of decodeChunks(Readable.from(chunks), 'stdin')) text += piece;
  return text;
}

test.each(['utf8', 'utf16le'] as const)('a stream in %s reads the same wherever it is cut', async (encoding) => {
  const bytes = Buffer.from('\ufeff€\r\n\u010a😀\r\r\n\ufeffa', encoding);
  const text = '€\n\u010a😀\n\n\ufeffa';
  for (let cut = 0; cut <= bytes.length; cut++)
    expect(await streamed(bytes.subarray(0, cut), bytes.subarray(cut))).toBe(text);
  expect(await streamed(...Array.from(bytes, (byte) => Uint8Array.of(byte)))).toBe(text);
});

test('a stream may not change its encoding, or end inside a character', async () => {
  for (const rest of [Buffer.from('é\n', 'latin1'), Buffer.from('€').subarray(0, 2)])
    await expect(streamed(Buffer.from('é\n'), rest)).rejects.toThrow('stdin is not UTF-8 text');
});

test('no-break spaces may lay YAML out, and stay as they are inside its values', () => {
  const text = `a:\n~~quoted:~"~5~kg"~\n~~list:\n~~-~'5~kg'\n~~-~5~kg~#~note\nblock: |\n  Prix~: 5~€\n`;
  const form = { file: 'a.yaml', noun: 'file', schema: z.unknown() };
  expect(parseYaml(text.replaceAll('~', '\xa0'), form, (contents) => contents)).toEqual({
    a: { quoted: '\xa05\xa0kg', list: ['5\xa0kg', '5\xa0kg'] },
    block: 'Prix\xa0: 5\xa0€\n',
  });
});

test('YAML that was pasted with its Markdown fence is told so', () => {
  const form = { file: 'a.yaml', noun: 'file', schema: z.unknown() };
  expect(() => parseYaml('```yaml\na: 1\n```\n', form, () => {})).toThrow(
    'a.yaml:1: This file starts with a Markdown fence',
  );
});

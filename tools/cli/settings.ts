import { readFileSync, statSync } from 'node:fs';
import { Option } from 'commander';
import { type MediatorOptions, type Setting, SETTINGS, type SettingsOf } from '../../mediator/host/settings.js';
import { invalid, messageOf, quote, systemCodeOf } from '../../shared/base/errors.js';
import { decodeText } from '../../shared/node/files.js';
import type { Terminal } from './terminal.js';

const LARGEST_FILE_BYTES = 1024 * 1024;

/** The command acts on these itself. */
interface CommandOptions {
  readonly adminTokenFile?: string;
  readonly logLevel?: string;
}

export type MediatorSettings = Partial<Omit<MediatorOptions, 'log'>> & CommandOptions;

export const COMMAND_SETTINGS: SettingsOf<CommandOptions> = {
  adminTokenFile: { kind: 'path', value: 'file', help: 'a file that holds the token, unless --admin-token is set' },
  logLevel: {
    kind: ['debug', 'info', 'warn', 'error', 'silent'],
    value: 'level',
    help: 'debug, info, warn, error, silent (default: info)',
  },
};

export const MEDIATOR_SETTINGS: readonly [string, Setting][] = Object.entries({ ...SETTINGS, ...COMMAND_SETTINGS });

const flagOf = (name: string): string => `--${name.replace(/[A-Z]/g, '-$&').toLowerCase()}`;
const variableOf = (name: string): string => `ESPERANTO_${name.replace(/[A-Z]/g, '_$&').toUpperCase()}`;

export function optionFor(name: string, { kind, value, help }: Setting): Option {
  // Commander takes any value of a switch's variable for yes, `false` included.
  if (kind === 'switch') return new Option(flagOf(name), `${help} (env: ${variableOf(name)})`);
  const option = new Option(`${flagOf(name)} <${value ?? 'value'}>`, help).env(variableOf(name));
  return kind === 'addresses' || kind === 'texts' ? option.argParser(collect) : option;
}

/** With both flags declared, Commander leaves the setting unset unless one is given. */
export function optionsFor(name: string, setting: Setting): Option[] {
  const off = setting.helpOff === undefined ? [] : [new Option(`--no-${flagOf(name).slice(2)}`, setting.helpOff)];
  return [optionFor(name, setting), ...off];
}

/** What flags and variables set. A setting that neither gives is left out, so that the file's value stands. */
export function settingsIn(flags: Readonly<Record<string, unknown>>): MediatorSettings {
  const entries = MEDIATOR_SETTINGS.map(([name, setting]) => [name, valueOf(name, setting, flags[name])] as const);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

/** From the value of `--log-level` or its variable. */
export function logLevelIn(flag: string | undefined): string {
  const level = valueOf('logLevel', COMMAND_SETTINGS.logLevel, flag);
  return typeof level === 'string' ? level : 'info';
}

function valueOf(name: string, { kind }: Setting, flag: unknown): unknown {
  if (kind === 'switch') return flag ?? switchIn(variableOf(name), process.env);
  if (Array.isArray(flag)) return flag.length > 0 ? flag : undefined;
  const text = typeof flag === 'string' ? given(flag) : undefined;
  if (text === undefined || typeof kind === 'string') return text;
  if (kind.includes(text.toLowerCase())) return text.toLowerCase();
  throw invalid(`${flagOf(name)} is ${quote(text)}. Choose from ${kind.join(', ')}.`);
}

/** The parser of a flag that may be repeated. */
export function repeated(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, text];
}

/** A variable cannot be repeated, so it lists addresses with commas. */
function collect(text: string, earlier: string[] | undefined): string[] {
  return [...(earlier ?? []), ...splitList(text)];
}

export function splitList(text: string): string[] {
  return text.split(/[\s,]+/).filter((item) => item !== '');
}

/** Environment files leave stray spaces behind, and empty values for what they mean to leave unset. */
export function given(text: string | undefined): string | undefined {
  return text?.trim() || undefined;
}

export function readSwitch(text: string): boolean | undefined {
  if (/^(?:1|true|yes|on)$/i.test(text)) return true;
  return /^(?:0|false|no|off)$/i.test(text) ? false : undefined;
}

export function switchIn(variable: string, env: Terminal['env']): boolean | undefined {
  const text = given(env[variable]);
  if (text === undefined) return undefined;
  const isOn = readSwitch(text);
  if (isOn !== undefined) return isOn;
  throw invalid(`${variable} is ${quote(text)}. Set it to true or false.`);
}

/** `noun` says what the file holds. */
export function readSettingFile(path: string, noun: string): string {
  const refuse = (cause: string): Error => invalid(`Cannot read the ${noun} ${JSON.stringify(path)}: ${cause}.`);
  let bytes: Buffer | undefined;
  try {
    const stats = statSync(path);
    // A pipe is a file too, as in `--config <(envsubst < template.yaml)`.
    if ((stats.isFile() || stats.isFIFO()) && stats.size <= LARGEST_FILE_BYTES) bytes = readFileSync(path);
  } catch (thrown) {
    throw refuse(systemCodeOf(thrown) === 'ENOENT' ? 'there is no such file. Check the path' : messageOf(thrown));
  }
  if (bytes === undefined) throw refuse('it is not a file of at most 1 MiB. Check the path');
  return decodeText(bytes, path);
}

export function adminTokenOf(settings: Pick<MediatorSettings, 'adminToken' | 'adminTokenFile'>): string | undefined {
  const [token, file] = [given(settings.adminToken), given(settings.adminTokenFile)];
  if (token !== undefined || file === undefined) return token;
  const held = given(readSettingFile(file, 'token file'));
  if (held !== undefined) return held;
  throw invalid(`The token file ${JSON.stringify(file)} is empty. Fill it from "openssl rand -hex 32".`);
}

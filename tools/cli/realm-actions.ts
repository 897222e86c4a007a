import { existsSync, mkdirSync, readFileSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { z } from 'zod';
import { parseDuration } from '../../shared/base/duration.js';
import { EsperantoError, invalid, messageOf, quote, systemCodeOf } from '../../shared/base/errors.js';
import type { Identity } from '../../shared/base/identity.js';
import { decodeText } from '../../shared/node/files.js';
import { initRealm, issueCredentials, revoke as revokeInRealm } from '../../shared/node/identity/issue.js';
import { writeKeyFile } from '../../shared/node/identity/key-file.js';
import { realmFiles, RealmFolder } from '../../shared/node/identity/realm-folder.js';
import { checkDeviceId, checkName } from '../../shared/protocol/address.js';
import { certificatePemOf, MAX_KEY_FILE_BYTES } from '../../shared/protocol/identity/key-text.js';
import { parseCredentials } from '../../shared/protocol/identity/membership.js';
import { AdminClient, AdminError, checkAdminToken, parseAdminUrl } from './admin-client.js';
import { adminTokenOf } from './settings.js';
import { oneLine, printResult } from './terminal.js';

const acceptance = z.object({ added: z.number() });

export type Outcome = { admin: string; added: number } | { admin: string; error: string };

/** One mediator that is down must not keep the news from the others, so its failure is an outcome. */
async function tellMediator(admin: string, revocations: string, token: string | undefined): Promise<Outcome> {
  try {
    const { added } = await new AdminClient(admin, token).json('/revocations', acceptance, revocations);
    return { admin, added };
  } catch (thrown) {
    if (thrown instanceof AdminError) return { admin, error: thrown.reason };
    throw thrown;
  }
}

export interface RealmFlags {
  device?: string;
  mediator?: string;
  serial?: string;
  out?: string;
  role?: string[];
  valid?: string;
  force?: boolean;
  admin?: string[];
  adminToken?: string;
  adminTokenFile?: string;
  json?: boolean;
}

type Member = Pick<Identity, 'kind' | 'name'>;

/** Certificates keep time in whole seconds. */
const MIN_VALID_MS = 1_000;

export async function init(dir: string, flags: RealmFlags): Promise<void> {
  if (dir.trim() === '') throw invalid('The folder has no name. Give one, as in "esperanto realm init realm".');
  await initRealm(dir).catch((thrown: unknown) => {
    if (systemCodeOf(thrown) === undefined || thrown instanceof EsperantoError) throw thrown;
    throw invalid(`Cannot make a realm in ${dir}: ${messageOf(thrown)}. Give a folder that you can write to.`);
  });
  const { key } = realmFiles(dir);
  printIndented(flags, { dir, key }, [
    `Made a realm in ${dir}. Keep ${key} secret, and keep a backup of the folder.`,
    `Next: esperanto realm issue ${dir} --mediator DOMAIN --out FILE`,
  ]);
}

export async function issue(dir: string, flags: RealmFlags): Promise<void> {
  const member = memberIn(flags, '--device ID or --mediator DOMAIN');
  const { out } = flags;
  if (!out) throw invalid('Give --out FILE, the credentials file to write.');
  const roles = (flags.role ?? []).map((role) => checkName(role, '--role'));
  if (member.kind === 'mediator' && roles.length > 0) throw invalid('A mediator has no roles. Leave out --role.');
  const validMs = flags.valid === undefined ? undefined : validityIn(flags.valid);
  const earlier = checkDestination(out, new RealmFolder(dir), member, flags.force ?? false);

  const { identity, text } = await issueCredentials(dir, { ...member, roles, validMs });
  try {
    mkdirSync(dirname(out), { recursive: true });
    writeKeyFile(out, text, { replace: earlier !== undefined || (flags.force ?? false) });
  } catch (thrown) {
    throw invalid(`Cannot write ${out}: ${messageOf(thrown)}. Give --out a file in a folder that you can write to.`);
  }
  const holding = identity.roles.length > 0 ? `roles ${identity.roles.join(', ')}` : 'no roles';
  const lines = [
    `Wrote ${out} for the ${member.kind} ${member.name}${member.kind === 'device' ? `, with ${holding}` : ''}, ` +
      `valid until ${dateOf(identity)}.`,
  ];
  const dropped = earlier?.roles.filter((role) => !roles.includes(role)) ?? [];
  if (dropped.length > 0) lines.push(`It no longer has the roles ${dropped.join(', ')}. Repeat --role to keep them.`);
  if (earlier !== undefined)
    lines.push(`Copies of the earlier file (serial ${earlier.serial}) are not revoked by this.`);
  printIndented(flags, { ...shown(identity), roles: identity.roles, file: out }, lines);
}

export async function revoke(dir: string, flags: RealmFlags): Promise<void> {
  const target = targetIn(flags);
  const urls = (flags.admin ?? []).map(parseAdminUrl);
  const token = urls.length > 0 ? checkAdminToken(adminTokenOf(flags)) : undefined;
  const revoked = revokeInRealm(dir, target);
  const folder = new RealmFolder(dir);
  const file = folder.files.revocations;
  const text = folder.revocationsText();
  const mediators = await Promise.all(urls.map((url) => tellMediator(url, text, token)));

  const lines = revoked.map(({ kind, name, serial }) => `Revoked the ${kind} ${name}, serial ${serial}.`);
  if ('kind' in target && target.kind === 'device' && existsSync(folder.files.shortLived)) {
    lines.push(`No back end can issue to ${target.name} until you delete its line from ${folder.files.barred}.`);
  }
  const failures = [];
  for (const outcome of mediators) {
    if ('error' in outcome) failures.push(`${outcome.admin} (${outcome.error})`);
    else lines.push(`Told ${outcome.admin}, to which ${outcome.added} of the realm's revocations were new.`);
  }
  if (urls.length === 0) {
    lines.push(
      'No mediator knows of this yet. Tell one, and it tells the others:',
      '  run this command again with --admin URL, or',
      `  copy ${file} to the file that a mediator was given with --revocations FILE.`,
    );
  }
  printIndented(flags, { revoked: revoked.map(shown), file, mediators }, lines);
  if (failures.length > 0) {
    throw new EsperantoError(
      'unavailable',
      `Could not tell ${failures.join(' or ')}. The revocation is kept in ${file}; run this command again to send it.`,
    );
  }
}

export function list(dir: string, flags: RealmFlags): void {
  const folder = new RealmFolder(dir);
  const revoked = folder.revokedSerials();
  const certificates = folder.issued().map((identity) => ({
    ...shown(identity),
    roles: identity.roles,
    status: revoked.has(identity.serial) ? 'revoked' : identity.expiresAtMs <= Date.now() ? 'expired' : 'valid',
  }));
  const rows = certificates.map(({ serial, status, expires, kind, name, roles }) =>
    [serial, status.padEnd(7), expires, kind.padEnd(8), name, roles.join(',')].join('  '),
  );
  printIndented(flags, { certificates }, rows.length > 0 ? rows : [`The realm in ${dir} has issued nothing yet.`]);
}

function memberIn({ device, mediator }: RealmFlags, choices: string): Member {
  if ((device === undefined) === (mediator === undefined)) throw invalid(`Give exactly one of ${choices}.`);
  if (device !== undefined) return { kind: 'device', name: checkDeviceId(device.trim()) };
  return { kind: 'mediator', name: checkName(mediator?.trim(), '--mediator') };
}

function targetIn(flags: RealmFlags): Member | Pick<Identity, 'serial'> {
  const choices = '--device ID, --mediator DOMAIN or --serial S';
  if (flags.serial === undefined) return memberIn(flags, choices);
  if (flags.device !== undefined || flags.mediator !== undefined) throw invalid(`Give exactly one of ${choices}.`);
  // OpenSSL prints serials in capitals, or with colons.
  return { serial: flags.serial.replace(/[\s:]/g, '').toLowerCase() };
}

function validityIn(text: string): number {
  const mistake = invalid(`--valid is ${quote(text)}. Give a time of 1s or more, like 12h, 90d or 3650d.`);
  try {
    const validMs = parseDuration(text, '--valid');
    if (validMs >= MIN_VALID_MS) return validMs;
  } catch {
    // Its own message suggests times that suit a timeout.
    throw mistake;
  }
  throw mistake;
}

/** Throws unless `out` may be written. Returns who it names now, if this is a renewal. */
function checkDestination(out: string, folder: RealmFolder, member: Member, force: boolean): Identity | undefined {
  const stats = attempt(() => statSync(out, { bigint: true }));
  if (stats === undefined) return undefined;
  if (!stats.isFile()) throw invalid(`${out} is not a regular file. Give --out the name of a file.`);
  for (const path of Object.values(folder.files)) {
    const own = attempt(() => statSync(path, { bigint: true }));
    if (own?.ino === stats.ino && own.dev === stats.dev)
      throw invalid(`${out} is part of the realm. Give another --out.`);
  }
  const held =
    stats.size > MAX_KEY_FILE_BYTES ? undefined : attempt(() => parseCredentials(decodeText(readFileSync(out), out)));
  const isOurs = held?.tls.realmPem === certificatePemOf(folder.certificate.der);
  if (isOurs && held.identity.kind === member.kind && held.identity.name === member.name) return held.identity;
  if (force) return undefined;
  const contents =
    held === undefined
      ? 'something other than credentials'
      : `the credentials of ${held.identity.name}${isOurs ? '' : ' in another realm'}`;
  throw new EsperantoError('already_exists', `${out} holds ${contents}. Give another --out, or --force to replace it.`);
}

function attempt<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

function shown(identity: Omit<Identity, 'roles'>): Member & { serial: string; expires: string } {
  return { kind: identity.kind, name: identity.name, serial: identity.serial, expires: dateOf(identity) };
}

function dateOf({ expiresAtMs }: Pick<Identity, 'expiresAtMs'>): string {
  return new Date(expiresAtMs).toISOString().replace('.000', '');
}

function printIndented(flags: RealmFlags, result: object, lines: readonly string[]): void {
  const indented = (line: string): string => `${line.startsWith('  ') ? '  ' : ''}${oneLine(line)}`;
  printResult(flags, result, lines.map(indented));
}

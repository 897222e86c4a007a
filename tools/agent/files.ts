import { existsSync, realpathSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from 'node:path';
import { checkChoice } from '../../device/api/call-options.js';
import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import { AgentService } from '../../shared/protocol/gen/agent_pb.js';
import { type AgentContext, release } from './context.js';
import { Feed, StreamNames } from './feed.js';
import { given, type Route, type Rpc, streaming, unary } from './rpc.js';

/** `folder` holds all that programs may send, and all that they may receive into. */
export function fileRoutes(context: AgentContext, folder: string | undefined): Route[] {
  const { device, progress, receipts } = context;
  const { sendFile, receiveFiles } = AgentService.method;
  const names = new StreamNames();

  /** A token is no account on this machine, and must not lead to the device's key or to its owner's files. */
  const allowed = (path: string, { isOwners }: Rpc): string => {
    if (!isAbsolute(path) || path.includes('\0')) throw invalid(`The path is ${quote(path)}. Give an absolute one.`);
    if (folder === undefined && isOwners) return path;
    if (folder === undefined)
      throw new EsperantoError('permission_denied', 'Over TCP, files need a folder. Start the agent with --files DIR.');
    const real = withoutLinks(resolve(path));
    const below = relative(withoutLinks(resolve(folder)), real);
    if (below.split(sep)[0] !== '..' && !isAbsolute(below)) return real;
    throw new EsperantoError('permission_denied', `${quote(path)} is not in the folder that --files names.`);
  };

  return [
    unary(
      sendFile,
      async ({ to, path, name }, rpc) => {
        const { until = 'stored', ...options } = rpc.terms.options;
        const terms = {
          ...options,
          name: given(name) ?? basename(path),
          until: checkChoice(until, 'esperanto-until', ['stored', 'consumed']),
          signal: rpc.cancelled,
        };
        const sent = await progress.watched(rpc.terms.progress, (option) =>
          device.sendFile(to, allowed(path, rpc), { ...terms, ...option }),
        );
        return { ...sent, size: BigInt(sent.size) };
      },
      ['key', 'lease', 'priority', 'until', 'progress'],
    ),

    streaming(receiveFiles, ({ name, directory }, rpc, out) =>
      names.hold(name, rpc.abandoned, async (ending) => {
        const feed = new Feed(receipts, out, ending, { concurrency: Infinity });
        const server = await device.receiveFiles(
          name,
          { directory: allowed(directory, rpc) },
          (file, { id, from: sender, key, redelivered }) => {
            const fields = { ...file, size: BigInt(file.size), id, sender, key, redelivered };
            return feed.hand((receipt) => ({ kind: { case: 'file', value: { ...fields, receipt } } }));
          },
        );
        await feed.run({ kind: { case: 'receiving', value: server.address } }, () => release(context, server));
      }),
    ),
  ];
}

/** Also of a path whose end does not exist yet. */
function withoutLinks(path: string): string {
  return existsSync(path) || dirname(path) === path
    ? realpathSync(path)
    : join(withoutLinks(dirname(path)), basename(path));
}

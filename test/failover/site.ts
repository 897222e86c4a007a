import { onTestFinished } from 'vitest';
import { startMediator } from '../../mediator/index.js';

/** A real mediator in this process, with its log and its admin port. */
export async function start(domain: string, options: object) {
  const lines: string[] = [];
  const note = (fields: object, message: string) => void lines.push(`${message} ${JSON.stringify(fields)}`);
  const log = { debug: note, info: note, warn: note, error: note };
  const mediator = await startMediator({ domain, listen: '127.0.0.1:0', log, ...options });
  onTestFinished(() => mediator.close());
  const get = async (path: string) => {
    const response = await fetch(`http://${mediator.admin}${path}`);
    return [response.status, await response.json()];
  };
  return Object.assign(mediator, { get, log: () => lines.join('\n') });
}

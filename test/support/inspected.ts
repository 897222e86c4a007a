import { startMediator } from 'esperanto-broker/mediator';
import { onTestFinished } from 'vitest';
import { scratchFolder } from './scratch.js';

/** A mediator in the test's own process, with a way to ask its routes under /api/. */
export async function startInspected(domain: string, options = {}) {
  const mediator = await startMediator({ domain, listen: '127.0.0.1:0', data: scratchFolder(), ...options });
  onTestFinished(() => mediator.close());
  const url = `http://${mediator.admin}/`;
  const ask = async (route: string, query = {}, headers = {}) =>
    (await fetch(`${url}api/${route}?${new URLSearchParams(query)}`, { headers })).json();
  return { ...mediator, url, ask };
}

import { expect, test } from 'vitest';
import { startNode } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

const MOST_FILES = 30;

test('a newcomer can follow a request from stub to skeleton and back through a few files', async () => {
  const { code, stdout, stderr } = await startNode('test/architecture/request-path.js', scratchFolder()).exited;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  const files: string[] = JSON.parse(stdout);
  const within = (folder: string) => files.filter((file) => file.startsWith(folder));
  const listing = `A request runs through:\n${files.join('\n')}\n`;

  // A measurement that saw nothing would be within any budget.
  for (const folder of ['device/api/', 'shared/transport/', 'shared/node/', 'mediator/queues/']) {
    expect(within(folder), listing).not.toEqual([]);
  }
  expect(files.length, listing).toBeLessThanOrEqual(MOST_FILES);
});

import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startMediatorProcess, startNode } from '../support/processes.js';
import { scratchFolder, silentSocket } from '../support/scratch.js';

test('the example shows what is unsent and takes it back, through the deaths of the scanner and the mediator', async () => {
  const state = join(scratchFolder(), 'scanner.state');
  function scannerAt(address: string) {
    const program = startNode('examples/scanner/scanner.js', address, state);
    const says = (line: unknown) => expect.poll(program.lines).toContainEqual(line);
    return { ...program, says, type: (line: string) => program.child.stdin.write(`${line}\n`) };
  }
  let mediator = await startMediatorProcess('depot');
  const nowhere = (await silentSocket()).address;

  const first = scannerAt(nowhere);
  first.type('scan P1\nscan P2\nscan P3\nlist');
  await first.says('3 not booked yet');
  await first.stop('SIGKILL');

  const second = scannerAt(nowhere);
  await second.says(expect.stringMatching(/P3: unsent, \d+ s old/));
  second.type('undo P1');
  await second.says('P1 is taken back');
  await second.stop('SIGKILL');

  const third = scannerAt(mediator.address);
  await third.says('P3 is sent');
  third.type('undo P2');
  await third.says('P2 is taken back');
  await third.stop('SIGKILL');
  await mediator.stop('SIGKILL');

  mediator = await startMediatorProcess('depot', { data: mediator.data });
  const fourth = scannerAt(mediator.address);
  await fourth.says('1 not booked yet');
  const office = startNode('examples/scanner/office.js', mediator.address);
  await fourth.says('P3 is off the list');
  await expect.poll(office.lines).toEqual(['booked P3 from scanner-1@depot']);
  fourth.child.stdin.end();
  expect(await fourth.exited).toMatchObject({ code: 0, stderr: '' });
});

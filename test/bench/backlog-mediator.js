// A mediator that answers each line on stdin with its backlog and what it has cost so far.
import { once } from 'node:events';
import { get } from 'node:http';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import { startMediator } from 'esperanto-broker/mediator';

const mediator = await startMediator({ listen: '127.0.0.1:0', ...JSON.parse(process.argv[2]) });
console.log(JSON.stringify(mediator));
createInterface({ input: process.stdin }).on('line', async () => {
  // Loading fetch would add to the memory that is being measured.
  const [response] = await once(get(`http://${mediator.admin}/healthz`, { agent: false }), 'response');
  const { counters } = await json(response);
  const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
  const cpuS = (userCPUTime + systemCPUTime) / 1e6;
  console.log(JSON.stringify({ backlog: counters.backlog, cpuS, peakMb: (maxRSS * 1024) / 1e6 }));
});

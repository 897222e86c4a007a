// A few seconds of heavy traffic through the generated code, judged by the simulator's checker.
import { setTimeout as sleep } from 'node:timers/promises';
import { crc32 } from 'node:zlib';
import { connect } from 'esperanto-broker';
// The checker is no public part of the package. Programs of your own reach it through `esperanto sim`.
import { Checker } from '../../dist/tools/sim/check/checker.js';
import { Dispatch } from './gen/warehouse.js';
import { CALLS_PER_FLOW, DISPATCH, EVERY_MS, HUB, LEASE_MS, plan } from './rush-hour-plan.js';

/** How late a timer may ring on a busy machine before the checker minds. */
const TOLERANCE_MS = 1_000;

/** Each call carries its number in its arguments, so that the handler can say which one it ran. */
const ARGUMENTS = {
  reqres: { of: (n) => ({ sku: 'bolt', count: n }), numberIn: ({ count }) => count },
  oneway: { of: (n) => ({ battery: 1 / (n + 1) }), numberIn: ({ battery }) => Math.round(1 / battery) - 1 },
  notify: { of: (n) => ({ zone: 'A', level: n }), numberIn: ({ level }) => level },
  solres: { of: (n) => ({ zone: `aisle-${n}` }), numberIn: ({ zone }) => Number(zone.slice('aisle-'.length)) },
};

const checksumOf = (args) => crc32(JSON.stringify(args, Object.keys(args).sort())) | 0;
/** A sender takes its flows in turn, so this grows with every call that it makes. */
const orderOf = (flow, n) => n * plan.flows.length + flow;

/** `sites` gives each domain's mediator address. Resolves to the checker's verdict. */
export async function runRushHour(sites) {
  const checker = new Checker(plan);
  let startMs;
  const nowMs = () => (startMs === undefined ? 0 : performance.now() - startMs);
  const until = (atMs) => sleep(Math.max(0, atMs - nowMs()));
  const observe = (device, sighting) => checker.observe({ atMs: nowMs(), device, ...sighting });
  let answers = 0;

  /** Records that a handler started, and returns a number for it to answer with that no other handler gives. */
  function started(device, style, args, { from, late = false }) {
    const flow = plan.flows.findIndex((candidate) => candidate.style === style && candidate.sender === from);
    const n = ARGUMENTS[style].numberIn(args);
    const [order, checksum, answer] = [orderOf(flow, n), checksumOf(args), ++answers];
    observe(device, { kind: 'started', flow, n, from, order, checksum, late, answer });
    return answer;
  }

  // For each style, a function that makes one call and passes each answer to `heard`.
  async function setUpHub(hub) {
    const { clients } = await hub.serve(Dispatch, 'dispatch', {
      reserve: (args, call) => ({ returnValue: started(HUB, 'reqres', args, call), shelf: { x: 3, y: 8 } }),
      report: (args, call) => void started(HUB, 'oneway', args, call),
    });
    return {
      notify: (args) => clients.alarm(args, { lease: LEASE_MS }),
      async solres(args, heard) {
        const rollCall = clients.locate(args, { timeout: LEASE_MS });
        for await (const answer of rollCall) if (answer.ok) heard(answer.from, answer.value.at.x);
        return { complete: rollCall.summary.complete };
      },
    };
  }

  async function setUpRobot(robot, id) {
    await robot.listen(Dispatch, DISPATCH, {
      alarm: (args, call) => void started(id, 'notify', args, call),
      locate: (args, call) => ({ at: { x: started(id, 'solres', args, call), y: 0 } }),
    });
    const dispatch = robot.stub(Dispatch, DISPATCH);
    return {
      reqres: async (args, heard) => heard(HUB, (await dispatch.reserve(args, { timeout: LEASE_MS })).returnValue),
      oneway: (args) => dispatch.report(args, { lease: LEASE_MS }),
    };
  }

  async function switchOn({ id, stays }) {
    const device = await connect({ id, mediators: [sites[stays[0].domain]] });
    const observeStatus = ({ state, domain }) => observe(id, { kind: 'status', state, domain });
    observeStatus(device.status);
    device.on('status', observeStatus);
    const callers = await (id === HUB ? setUpHub(device) : setUpRobot(device, id));
    observe(id, { kind: 'ready' });
    return { id, stays, device, callers };
  }

  async function roam({ device, stays }) {
    for (const [index, stay] of stays.slice(1).entries()) {
      await until(stays[index].toMs);
      if (stay.fromMs > stays[index].toMs) await device.moveOut();
      await until(stay.fromMs);
      await device.moveIn(sites[stay.domain]);
    }
  }

  async function call({ id, callers }, style, flow, n) {
    const args = ARGUMENTS[style].of(n);
    observe(id, { kind: 'sent', flow, n, order: orderOf(flow, n), checksum: checksumOf(args) });
    const heard = (from, answer) => observe(id, { kind: 'answered', flow, n, from, answer });
    const ending = await callers[style](args, heard).then(
      (outcome) => ({ ok: true, complete: outcome?.complete }),
      ({ code, mayHaveRun, message }) => ({ ok: false, code, mayHaveRun, message }),
    );
    observe(id, { kind: 'ended', flow, n, ending });
  }

  async function work(member) {
    for (let n = 0; n < CALLS_PER_FLOW; n++) {
      if (nowMs() < n * EVERY_MS) await until(n * EVERY_MS);
      for (const [flow, { style, sender }] of plan.flows.entries()) {
        if (sender === member.id) void call(member, style, flow, n);
      }
    }
  }

  const fleet = await Promise.all(plan.devices.map(switchOn));
  startMs = performance.now();
  await Promise.all([...fleet.map(roam), ...fleet.map(work)]);

  // What is still missing when the last lease has run out will never come.
  const giveUpAtMs = nowMs() + LEASE_MS + 2 * TOLERANCE_MS;
  while (checker.callsToEnd + checker.startsToCome > 0 && nowMs() < giveUpAtMs) await sleep(50);
  await Promise.all(fleet.map(({ device }) => device.close()));
  return checker.verdict(nowMs(), TOLERANCE_MS);
}

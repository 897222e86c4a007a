// The four styles of call, one at a time, each through some trouble.
import { EventEmitter, once } from 'node:events';
import { connect } from 'esperanto-broker';
import { Dispatch, OutOfStock } from './gen/warehouse.js';

const DISPATCH = 'hub@north/dispatch';

const chapter = (title) => console.log(`\n${title}`);
const say = (who, what) => console.log(`  ${who.padEnd(10)}${what}`);
const nameOf = (id) => id.split('@')[0];

/** `sites` gives each domain's mediator address. */
export async function tellStory(sites) {
  const handled = new EventEmitter();

  const hub = await connect({ id: 'hub@north', mediators: [sites.north] });
  let reservations = 0;
  const server = await hub.serve(Dispatch, 'dispatch', {
    reserve({ sku, count }, call) {
      if (count > 9) throw new OutOfStock({ sku });
      say('hub', `in ${hub.status.domain} reserves ${count} ${sku}s for ${nameOf(call.from)}`);
      return { returnValue: ++reservations, shelf: { x: 3, y: 8 } };
    },
    report({ battery }, call) {
      say('hub', `in ${hub.status.domain} hears that ${nameOf(call.from)} has ${battery * 100}% battery`);
      handled.emit('report');
    },
  });

  async function startRobot(name, home, at) {
    const robot = await connect({ id: `${name}@${home}`, mediators: [sites[home]] });
    await robot.listen(Dispatch, DISPATCH, {
      alarm({ zone, level }) {
        say(name, `in ${robot.status.domain} hears the level ${level} alarm for zone ${zone}`);
        handled.emit(`alarm at ${name}`);
      },
      locate: () => ({ at }),
    });
    return robot;
  }
  const seven = await startRobot('robot-7', 'south', { x: 1, y: 2 });
  const nine = await startRobot('robot-9', 'east', { x: 40, y: 5 });
  const dispatch = seven.stub(Dispatch, DISPATCH);

  chapter('reqres: a robot asks, and the hub answers');
  await seven.moveOut();
  const pending = dispatch.reserve({ sku: 'bolt', count: 2 });
  say('robot-7', 'drives out of south, and asks for 2 bolts with no network');
  say('robot-7', 'arrives in east');
  await seven.moveIn(sites.east);
  const { returnValue, shelf } = await pending;
  say('robot-7', `gets reservation ${returnValue}, on the shelf at ${shelf.x}, ${shelf.y}`);
  await dispatch.reserve({ sku: 'gear', count: 50 }).catch((error) => {
    if (!(error instanceof OutOfStock)) throw error;
    say('robot-7', `asks for 50 ${error.sku}s, and catches OutOfStock`);
  });

  chapter('oneway: a robot tells the hub');
  await hub.moveOut();
  say('hub', 'drops off the network');
  await dispatch.report({ battery: 0.25 });
  await seven.moveOut();
  say('robot-7', 'reports its battery, learns that a mediator has stored the report, and drops off too');
  say('hub', 'comes back in south');
  await Promise.all([once(handled, 'report'), hub.moveIn(sites.south)]);

  chapter('notify: the hub tells every robot');
  say('hub', 'raises an alarm while robot-7 is still away');
  await Promise.all([once(handled, 'alarm at robot-9'), server.clients.alarm({ zone: 'A', level: 3 })]);
  say('robot-7', 'comes back in north');
  await Promise.all([once(handled, 'alarm at robot-7'), seven.moveIn(sites.north)]);

  chapter('solres: the hub asks every robot, and each one answers');
  say('hub', 'calls the roll while robot-9 moves from east to north');
  const moving = nine.moveIn(sites.north);
  const rollCall = server.clients.locate({ zone: 'A' }, { timeout: 10_000 });
  for await (const answer of rollCall) {
    if (!answer.ok) throw answer.error;
    say('hub', `hears that ${nameOf(answer.from)} is at ${answer.value.at.x}, ${answer.value.at.y}`);
  }
  say('hub', rollCall.summary.complete ? 'knows that nobody is missing' : 'cannot be sure that everyone answered');

  await moving;
  await Promise.all([hub, seven, nine].map((device) => device.close()));
}

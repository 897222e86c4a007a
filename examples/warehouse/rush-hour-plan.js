// Who is where and who calls whom during rush hour, in the form that the checker reads.

export const HUB = 'depot@north';
export const DISPATCH = `${HUB}/dispatch`;
export const CALLS_PER_FLOW = 250;
export const EVERY_MS = 16;
/** Ample, since a call is refused if it would wait for a quarter of this, and the whole tour shares one thread. */
export const LEASE_MS = 120_000;

const OFFLINE = 'offline';
const STEP_MS = 500;

/** Where each device is during each step. */
const ROUTES = {
  [HUB]: 'north north south south offline east east north',
  'robot-1@north': 'north south offline east north offline south east',
  'robot-2@south': 'south offline north east east south offline north',
  'robot-3@east': 'east north south offline offline north east south',
};

function staysOf(route) {
  const steps = route.split(' ');
  const changes = steps.flatMap((domain, step) =>
    domain === steps[step - 1] ? [] : [{ domain, fromMs: step * STEP_MS }],
  );
  return changes
    .map((change, index) => ({ ...change, toMs: changes[index + 1]?.fromMs ?? Infinity }))
    .filter(({ domain }) => domain !== OFFLINE);
}

const robots = Object.keys(ROUTES).filter((id) => id !== HUB);
const flow = (style, sender, receivers) => ({
  style,
  sender,
  receivers,
  address: DISPATCH,
  count: CALLS_PER_FLOW,
  leaseMs: LEASE_MS,
  workMs: 0,
});

export const plan = {
  graceMs: 5_000,
  domains: ['north', 'south', 'east'].map((name) => ({ name, join: ['north'], mesh: true, nat: false })),
  outages: [],
  faults: [],
  expectations: [],
  devices: Object.entries(ROUTES).map(([id, route]) => ({ id, stays: staysOf(route) })),
  flows: [
    ...robots.flatMap((robot) => [flow('reqres', robot, [HUB]), flow('oneway', robot, [HUB])]),
    flow('notify', HUB, robots),
    flow('solres', HUB, robots),
  ],
};

// Random graded filters, each with a function that works out its degree as docs/reference/filters.md defines it. This shares
// no code with the product: places are vectors, and a filter with undefined parts is the range that its degree could have.

const RADIUS = 6_371_008.8;
const radians = (angle) => (angle * Math.PI) / 180;
const vector = (lat, lon) => [
  Math.cos(radians(lat)) * Math.cos(radians(lon)),
  Math.cos(radians(lat)) * Math.sin(radians(lon)),
  Math.sin(radians(lat)),
];
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function metres(lat, lon, lat0, lon0) {
  const [[a, b, c], [x, y, z]] = [vector(lat, lon), vector(lat0, lon0)];
  return RADIUS * Math.atan2(Math.hypot(b * z - c * y, c * x - a * z, a * y - b * x), a * x + b * y + c * z);
}

/** The nearest point is on a side of the box, or due north or south. */
function metresToBox([south, north], [west, east], lat0, lon0) {
  const [x, y, z] = vector(lat0, lon0);
  const meridians = [west, east, ...[lon0 - 360, lon0, lon0 + 360].filter((lon) => lon >= west && lon <= east)];
  const distances = meridians.flatMap((lon) => {
    const foot = (Math.atan2(z, x * Math.cos(radians(lon)) + y * Math.sin(radians(lon))) * 180) / Math.PI;
    return [south, north, clamp(foot, south, north)].map((lat) => metres(clamp(lat, -90, 90), lon, lat0, lon0));
  });
  return Math.min(...distances);
}

function ends(value) {
  if (typeof value === 'number' || typeof value === 'bigint')
    return Number.isNaN(value) ? undefined : [Number(value), Number(value)];
  return typeof value === 'object' ? [value.low, value.high] : undefined;
}

const UNKNOWN = [0, 1];
const known = (degree) => [degree, degree];
const fade = (distance, spread) => known(clamp(1 - distance / spread, 0, 1));
const not = ([least, most]) => [1 - most, 1 - least];
const and = (a, b) => [Math.min(a[0], b[0]), Math.min(a[1], b[1])];
const or = (a, b) => [Math.max(a[0], b[0]), Math.max(a[1], b[1])];
function xor(a, b) {
  const [differ, agree] = [or(and(a, not(b)), and(not(a), b)), or(and(a, b), and(not(a), not(b)))];
  return [differ[0], 1 - agree[0]];
}

export function generator(random) {
  const below = (limit) => Math.floor(random.fraction() * limit);
  const oneOf = (...choices) => choices[below(choices.length)];
  const name = () => oneOf('a', 'b', 'c');
  const number = () => below(81) / 2 - 20;
  const latitude = () => oneOf(90, -90, 89 + below(10) / 10, below(20) / 10, below(20) / 10, below(181) - 90);
  const longitude = () =>
    oneOf(180, -180, 179 + below(10) / 10, below(10) / 10 - 180, below(20) / 10, below(361) - 180);

  function faded(test, distance) {
    const [x, wish, spread] = [name(), number(), oneOf(0.5, 2, 4, 4, 16)];
    const range = (event) => {
      const span = ends(event[x]);
      return span ? fade(distance(clamp(wish, ...span), wish), spread) : UNKNOWN;
    };
    return { text: `${test}(${x}, ${wish}, ${spread})`, range };
  }
  function near() {
    const [lat0, lon0, reach] = [latitude(), longitude(), oneOf(3e4, 1e5, 1e5, 2e6, 1.5e7, 3e7)];
    const range = ({ lat, lon }) =>
      ends(lat) && ends(lon) ? fade(metresToBox(ends(lat), ends(lon), lat0, lon0), reach) : UNKNOWN;
    return { text: `near(lat, lon, ${lat0}, ${lon0}, ${reach})`, range };
  }
  function crisp() {
    const [x, bound, isEquality] = [name(), number(), below(3) === 0];
    const holds = (value) => (isEquality ? Number(value) === bound : value < bound);
    const range = (event) =>
      ['number', 'bigint'].includes(typeof event[x]) ? known(Number(holds(event[x]))) : UNKNOWN;
    return { text: `${x} ${isEquality ? '==' : '<'} ${bound}`, range };
  }
  function relative() {
    const range = ({ a, b }) =>
      typeof a === 'number' && typeof b === 'number' && Number.isFinite(b) && !Number.isNaN(a)
        ? fade(Math.abs(a + 1 - b), 8)
        : UNKNOWN;
    const asDoubles = (event) =>
      Object.fromEntries(
        Object.entries(event).map(([key, value]) => [key, typeof value === 'bigint' ? Number(value) : value]),
      );
    return { text: 'about(a + 1, b, 8)', range: (event) => range(asDoubles(event)) };
  }
  const about = () => faded('about', (x, centre) => Math.abs(x - centre));
  const atMost = () => faded('at-most', (x, bound) => x - bound);
  const atLeast = () => faded('at-least', (x, bound) => bound - x);

  function filter(depth = below(4)) {
    if (depth === 0)
      return oneOf(about, about, about, atMost, atLeast, near, near, crisp, crisp, oneOf(about, relative))();
    const [left, right] = [filter(depth - 1), filter(below(depth))];
    const [sign, join] = oneOf(['&&', and], ['&&', and], ['&&', and], ['||', or], ['^^', xor], ['!', not]);
    if (sign === '!') return { text: `!(${left.text})`, range: (event) => not(left.range(event)) };
    return {
      text: `(${left.text}) ${sign} (${right.text})`,
      range: (event) => join(left.range(event), right.range(event)),
    };
  }

  const around = (centre, by) => ({ low: centre - by, high: centre + by });
  const odd = () =>
    oneOf(undefined, 'text', NaN, Infinity, -Infinity, BigInt(below(9)), { low: number(), high: Infinity });
  const value = () => oneOf(number(), number(), number(), around(number(), oneOf(0, 1, 3, 30)), odd());
  const angle = (centre) =>
    oneOf(centre, centre, centre, around(centre, oneOf(0.25, 0.25, 2, 100, 200)), oneOf(centre, undefined));
  const event = () => ({ a: value(), b: value(), c: value(), lat: angle(latitude()), lon: angle(longitude()) });
  return { filter, event, threshold: () => oneOf(0, 0, 0.25, 0.5, 0.875, 1) };
}

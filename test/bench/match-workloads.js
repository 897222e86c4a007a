// Seeded workloads for the matching benchmark. Value ranges grow with the number of subscriptions, so an event matches
// about as many at any size. A subscription's `conditions` say what its `text` says, for an oracle that shares no code
// with the product.

/** Mulberry32. Gives whole numbers from 0 up to, but not including, the limit. */
function dice(seed) {
  let state = seed;
  return (limit) => {
    state = (state + 0x6d2b79f5) >>> 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return Math.floor((((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32) * limit);
  };
}

/** After the location-based services of the TOPSS paper: half flats for rent, 30% watched items, 20% map squares. */
function listings(count) {
  const towns = Math.ceil(count / 1000);
  const items = Math.ceil(count / 10);
  const side = Math.ceil(Math.sqrt(count) * 25);

  function flat(below) {
    const [town, kind, price, area] = [`town-${below(towns)}`, `kind-${below(10)}`, below(900), below(100)];
    return {
      text: `town == "${town}" && kind == "${kind}" && price >= ${price} && price <= ${price + 200} && area >= ${area}`,
      conditions: [
        ['town', 'in', [town]],
        ['kind', 'in', [kind]],
        ['price', 'range', price, price + 200],
        ['area', 'range', area, Infinity],
      ],
    };
  }
  function watch(below) {
    const [first, second, level] = [below(items), below(items), below(10)];
    return {
      text: `(item == ${first} || item == ${second}) && level >= ${level}`,
      conditions: [
        ['item', 'in', [first, second]],
        ['level', 'range', level, Infinity],
      ],
    };
  }
  function square(below) {
    const [x, y] = [below(side), below(side)];
    return {
      text: `x >= ${x} && x <= ${x + 80} && y >= ${y} && y <= ${y + 80}`,
      conditions: [
        ['x', 'range', x, x + 80],
        ['y', 'range', y, y + 80],
      ],
    };
  }
  return {
    subscription: (id, below) => (id % 10 < 5 ? flat : id % 10 < 8 ? watch : square)(below),
    event: (below) => ({
      town: `town-${below(towns)}`,
      kind: `kind-${below(10)}`,
      price: below(1100),
      area: below(100),
      item: below(items),
      level: below(10),
      x: below(side),
      y: below(side),
    }),
    holds: (conditions, event) =>
      conditions.every(([name, test, a, b]) =>
        test === 'in' ? a.includes(event[name]) : event[name] >= a && event[name] <= b,
      ),
  };
}

/** Operations alerts: nested alternatives, negations and string tests. Half of them need the evaluator too. */
function alerts(count) {
  const names = Math.ceil(count / 5);
  const WORDS = ['disk', 'timeout', 'refused', 'memory', 'restart', 'certificate'];
  const host = (below) => `host-${below(names)}`;
  const user = (below) => `user-${below(names)}`;
  const folder = (below) => `/srv/app-${below(names)}/`;
  const word = (below) => WORDS[below(WORDS.length)];

  function nested(below) {
    const [a, b, who, where, level] = [host(below), host(below), user(below), folder(below), below(8)];
    return {
      text: `host == "${a}" || (level > ${level} && (user == "${who}" || (env != "test" && (host == "${b}" || begins-with(path, "${where}")))))`,
      conditions: (e) =>
        e.host === a ||
        (e.level > level && (e.user === who || (e.env !== 'test' && (e.host === b || e.path.startsWith(where))))),
    };
  }
  function negated(below) {
    const [where, who, level] = [folder(below), user(below), below(8)];
    return {
      text: `!(!begins-with(path, "${where}") || level < ${level} || equals(env, "test", "dev") || user == "${who}") && !exists(muted)`,
      conditions: (e) => e.path.startsWith(where) && e.level >= level && e.env === 'live' && e.user !== who && !e.muted,
    };
  }
  function textual(below) {
    const [where, wanted, unwanted] = [folder(below), word(below), word(below)];
    return {
      text: `wildcard(path, "${where}*.log") && (contains(message, "${wanted}") ^^ contains(message, "${unwanted}"))`,
      conditions: (e) =>
        e.path.startsWith(where) &&
        e.path.endsWith('.log') &&
        e.message.includes(wanted) !== e.message.includes(unwanted),
    };
  }
  function product(below) {
    const [a, who, level, code, wanted] = [host(below), user(below), below(8), below(5), word(below)];
    return {
      text: `(host == "${a}" || user == "${who}") && (level >= ${level} || env == "live") && (code % 5 == ${code} || !contains(message, "${wanted}"))`,
      conditions: (e) =>
        (e.host === a || e.user === who) &&
        (e.level >= level || e.env === 'live') &&
        (e.code % 5 === code || !e.message.includes(wanted)),
    };
  }
  return {
    subscription: (id, below) => [nested, negated, textual, product][id % 4](below),
    event: (below) => ({
      host: host(below),
      user: user(below),
      path: `${folder(below)}${word(below)}.${below(2) ? 'log' : 'tmp'}`,
      env: ['live', 'test', 'dev'][below(3)],
      level: below(8),
      code: below(600),
      message: `${word(below)} after ${word(below)}`,
      muted: below(4) === 0 ? true : undefined,
    }),
    holds: (conditions, event) => conditions(event),
  };
}

const METRES_PER_DEGREE = (6_371_008.8 * Math.PI) / 180;

/** Flat hunters on the equator, on both sides of the date line. `vague` events give the place and the rent as intervals. */
function hunters(count, vague) {
  const side = Math.ceil(Math.sqrt(count) * 500);
  const degrees = (below) => (below(side) - side / 2) / METRES_PER_DEGREE;
  const place = (below) => [degrees(below), ((degrees(below) + 360) % 360) - 180];
  const blurred = (value, by) => (vague ? { low: value - by, high: value + by } : value);
  const closest = (value, wish) => (vague ? Math.min(Math.max(wish, value.low), value.high) : value);
  const radians = (angle) => (angle * Math.PI) / 180;

  function metresFrom(event, lat0, lon0) {
    const turn = Math.round(((vague ? event.lon.low : event.lon) - lon0) / 360) * 360;
    const [lat, lon] = [closest(event.lat, lat0), closest(event.lon, lon0 + turn)];
    const across = Math.cos(radians(lat)) * Math.cos(radians(lat0)) * Math.sin(radians(lon - lon0) / 2) ** 2;
    return 2 * 6_371_008.8 * Math.asin(Math.sqrt(Math.sin(radians(lat - lat0) / 2) ** 2 + across));
  }
  return {
    subscription(id, below) {
      const [[lat, lon], metres, size, rent] = [place(below), 1000 + below(3000), 30 + below(90), 600 + below(1400)];
      const threshold = id % 2 ? 0.5 : 0;
      const reaches = (degree) => degree > 0 && degree >= threshold;
      return {
        text: `near(lat, lon, ${lat}, ${lon}, ${metres}) && about(size, ${size}, 20) && at-most(rent, ${rent}, 200)`,
        options: { threshold },
        conditions: (e) =>
          reaches(1 - Math.abs(e.size - size) / 20) &&
          reaches(1 - (closest(e.rent, rent) - rent) / 200) &&
          reaches(1 - metresFrom(e, lat, lon) / metres),
      };
    },
    event(below) {
      const [lat, lon] = place(below).map((angle) => blurred(angle, 500 / METRES_PER_DEGREE));
      return { lat, lon, size: 30 + below(90), rent: blurred(600 + below(1400), 100) };
    },
    holds: (conditions, event) => conditions(event),
    isRanked: true,
  };
}

export const WORKLOADS = {
  listings,
  alerts,
  nearby: (count) => hunters(count, false),
  intervals: (count) => hunters(count, true),
};

export function* subscriptionsOf(workload, count) {
  const below = dice(1);
  for (let id = 0; id < count; id++) yield workload.subscription(id, below);
}

export function eventsOf(workload, count) {
  const below = dice(2);
  return Array.from({ length: count }, () => workload.event(below));
}

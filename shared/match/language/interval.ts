import { invalid, quote } from '../../base/errors.js';
import { isStruct, lookUp, operandOf } from './attributes.js';
import { isNumber } from './operations.js';

/** A number known only to lie between two others, inclusive. It is a plain struct, and travels as one. */
export type Interval = { readonly low: number; readonly high: number };

/** An uncertain value for an event's attribute, which `about`, `at-most`, `at-least` and `near` understand. */
export function interval(low: number, high: number): Interval {
  if (typeof low === 'number' && typeof high === 'number' && low <= high) return { low, high };
  throw invalid(`An interval cannot run from ${quote(low)} to ${quote(high)}. Give two numbers, the lower first.`);
}

function numberOf(value: unknown): number {
  const operand = operandOf(value);
  return isNumber(operand) ? Number(operand.value) : NaN;
}

/** Reads an attribute's value as an interval. A number is one without width, and NaN is none. */
export function intervalOf(value: unknown): Interval | undefined {
  const isUncertain = isStruct(value);
  const low = numberOf(isUncertain ? lookUp(value, 'low') : value);
  const high = isUncertain ? numberOf(lookUp(value, 'high')) : low;
  return low <= high ? { low, high } : undefined;
}

/** Geometry on a sphere of the Earth's mean radius. Angles are in degrees. */

const RADIANS = Math.PI / 180;
const METRES_PER_DEGREE = 6_371_008.8 * RADIANS;

export const MOST_LATITUDE = 90;
export const MOST_LONGITUDE = 180;

/** Exactly 0 at the poles, where all longitudes are one place. */
function cosine(latitude: number): number {
  return Math.sin((MOST_LATITUDE - Math.abs(latitude)) * RADIANS);
}

function haversine(angle: number): number {
  return Math.sin((angle * RADIANS) / 2) ** 2;
}

/** The shorter way round from a meridian to the nearest of some others. */
function longitudeGap({ low, high }: Interval, longitude: number): number {
  const past = low <= longitude ? longitude - low : longitude - low + 360;
  return Math.max(0, Math.min(past - (high - low), 360 - past));
}

/**
 * The great-circle distance from a place to the nearest point of a box, or undefined if either is off the globe. The box
 * may reach past a pole, where it is cut off, or past the date line, where it goes on.
 */
export function metresBetween(lats: Interval, lons: Interval, lat0: number, lon0: number): number | undefined {
  const [south, north] = [Math.max(lats.low, -MOST_LATITUDE), Math.min(lats.high, MOST_LATITUDE)];
  if (south > north || lons.low > MOST_LONGITUDE || lons.high < -MOST_LONGITUDE) return undefined;
  if (!(Math.abs(lat0) <= MOST_LATITUDE && Math.abs(lon0) <= MOST_LONGITUDE)) return undefined;
  const gap = lons.high - lons.low >= 360 ? 0 : longitudeGap(lons, lon0);
  const across = cosine(lat0) * haversine(gap);
  const to = (lat: number): number => haversine(lat - lat0) + cosine(lat) * across;
  let least = to(south);
  if (south < north) {
    // A meridian comes closest on the poleward side of the place's own latitude.
    const closest =
      gap === 0 ? lat0 : Math.atan2(Math.sin(lat0 * RADIANS), cosine(lat0) * Math.cos(gap * RADIANS)) / RADIANS;
    least = Math.min(least, to(north), closest > south && closest < north ? to(closest) : Infinity);
  }
  return ((2 * Math.asin(Math.sqrt(Math.min(least, 1)))) / RADIANS) * METRES_PER_DEGREE;
}

/** The latitudes and longitudes that hold every point within a distance of a place. The date line cuts a range in two. */
export function boxAround(lat0: number, lon0: number, metres: number): [lats: Interval[], lons: Interval[]] {
  // The margin outweighs the rounding in `metresBetween`, which is worst at the antipode.
  const radius = (metres * (1 + 1e-7) + 1e-6) / METRES_PER_DEGREE;
  const lats = [{ low: Math.max(lat0 - radius, -MOST_LATITUDE), high: Math.min(lat0 + radius, MOST_LATITUDE) }];
  const sine = Math.sin(radius * RADIANS) / cosine(lat0);
  const holdsPole = Math.abs(lat0) + radius >= MOST_LATITUDE || sine >= 1;
  if (holdsPole) return [lats, [{ low: -MOST_LONGITUDE, high: MOST_LONGITUDE }]];
  const half = Math.asin(sine) / RADIANS;
  const lons = [lon0 - 360, lon0, lon0 + 360].map((centre) => ({
    low: Math.max(centre - half, -MOST_LONGITUDE),
    high: Math.min(centre + half, MOST_LONGITUDE),
  }));
  return [lats, lons.filter(({ low, high }) => low <= high)];
}

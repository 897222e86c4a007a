import type { Arrival } from '../../shared/protocol/hop.js';
import { Route } from '../../shared/protocol/tuple.js';

const corrections = new WeakMap<Route, Route>();

/**
 * The same tuple with the roles of its sender's certificate. A device puts those there itself, so this is needed only for
 * what it wrote before it had that certificate, or for a false claim.
 */
export function withTrueRoles(arrival: Arrival, roles: string): Arrival {
  const { tuple } = arrival;
  const known = corrections.get(tuple.route);
  const route = known?.roles === roles ? known : new Route({ ...tuple.route, roles });
  corrections.set(tuple.route, route);
  return { ...arrival, tuple: tuple.with({ route }), answer: (outcome, remark) => arrival.answer(outcome, remark) };
}

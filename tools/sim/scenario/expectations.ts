import { formatDuration } from '../../../shared/base/duration.js';
import { Mistake } from '../../../shared/node/yaml-file.js';
import { MEASURES, type Expectation } from '../plan.js';
import type { Cast } from './cast.js';
import type { Scenario } from './schema.js';

export function expectationsOf(scenario: Scenario, cast: Cast): Expectation[] {
  return scenario.expect.map((entry, index) => {
    const path = ['expect', index];
    const [measure, second] = MEASURES.filter((name) => entry[name] !== undefined);
    if (measure === undefined || second !== undefined) {
      throw new Mistake(path, `must set one bound. Give exactly one of ${MEASURES.join(', ')}.`);
    }
    if (entry.percentile !== undefined && measure !== 'latency') {
      throw new Mistake([...path, 'percentile'], `means nothing to ${measure}. Leave it out.`);
    }
    const { from, to, method, style, percentile = 100, [measure]: bound = 0 } = entry;
    const percent = `${Number((100 * bound).toPrecision(12))}%`;
    const claim = {
      latency: `${percentile === 100 ? 'max' : `p${percentile}`} latency at most ${formatDuration(bound)}`,
      delivered: `at least ${percent} delivered`,
      failed: `at most ${percent} failed`,
      backlog: `backlog at most ${bound}`,
    }[measure];
    const which = [
      style?.join(', '),
      method?.join(', ') ?? 'calls',
      from && `from ${from.join(', ')}`,
      to && `to ${to.join(', ')}`,
    ];
    return {
      description: `${which.filter((part) => part !== undefined).join(' ')}: ${claim}`,
      measure,
      bound,
      percentile,
      senders: from && cast.members(from, [...path, 'from']),
      receivers: to && cast.members(to, [...path, 'to']),
      methods: method,
      styles: style,
    };
  });
}

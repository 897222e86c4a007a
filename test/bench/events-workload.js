// Ten units with five subscriptions each. An event is from one unit, so it matches a tenth of the subscriptions.
export const SUBSCRIPTIONS = 50;
export const UNITS = 10;
export const MATCHES_PER_EVENT = SUBSCRIPTIONS / UNITS;

const unitOf = (number) => `Cold Store #${number % UNITS}`;

export const eventOf = (seq) => ({ seq, unit: unitOf(seq), temp: -(seq % 7), time: seq % 2400 });

/** Subscription `index` gets the events `index % UNITS`, then every tenth. No two filters are the same. */
export const filterOf = (index) => `unit == "${unitOf(index)}" && temp > ${-7 - index} && time < ${2400 + index}`;

export { typed } from '../protocol/values/params.js';
export { filter } from './language/filter.js';
export { type Interval, interval } from './language/interval.js';
export { Matcher } from './matcher.js';

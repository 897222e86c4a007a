export { typed } from '../tuple/values/typed.js';
export { filter } from './language/filter.js';
export { Matcher } from './matcher.js';

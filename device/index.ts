export * from './exports.js';
export { connect } from './node/connect.js';

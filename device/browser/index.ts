// What `esperanto-broker` is under the export condition `browser`. Its types are those of ../index.ts.
export * from '../exports.js';
export { connect } from './connect.js';

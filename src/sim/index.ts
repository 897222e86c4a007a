export { createWorld } from './world.js';
export type {
  World,
  WorldConnectOptions,
  WorldLink,
  WorldMediator,
  WorldMediatorOptions,
  WorldOptions,
} from './world.js';

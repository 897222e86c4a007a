export type { App, AppContext } from './apps/app.js';
export type { HoldOptions } from './real-work.js';
export { createWorld } from './world.js';
export type {
  World,
  WorldConnectOptions,
  WorldMediator,
  WorldMediatorOptions,
  WorldOptions,
  WorldSnapshot,
} from './world.js';
export type { WorldDisk, WorldLink } from './world-options.js';

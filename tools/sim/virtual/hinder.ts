import type { Hindrance } from '../hindrance.js';
import type { Fleet } from './fleet.js';
import { SOUND_DRIVE } from './process.js';

/** Begins a fault. Returns how to end it, unless it is over at once. */
export function hinder(fleet: Fleet, host: string, fault: Hindrance): (() => void) | undefined {
  const { topology } = fleet;
  const block = (...ways: (readonly [string, string])[]): (() => void) => {
    for (const way of ways) topology.block(...way);
    return () => ways.forEach((way) => topology.unblock(...way));
  };
  switch (fault.kind) {
    case 'degrade':
      topology.degrade(host, fault.other, fault.changes);
      return () => topology.degrade(host, fault.other, {});
    case 'partition':
      return block([host, fault.other], [fault.other, host]);
    case 'block to':
      return block([host, fault.other]);
    case 'block from':
      return block([fault.other, host]);
    case 'readdress':
      return void fleet.readdress(host);
    case 'rebind':
      return void fleet.rebind(host);
    case 'suspend':
      fleet.suspend(host);
      return () => fleet.resume(host);
    case 'throttle':
      fleet.throttle(host, fault.periodMs);
      return () => fleet.throttle(host, 0);
    case 'disk':
      fleet.setDrive(host, fault.drive);
      return () => fleet.setDrive(host, SOUND_DRIVE);
    case 'step clock':
      return void fleet.stepWallClock(host, Math.max(fault.byMs, -fleet.wallClockOf(host)));
  }
}

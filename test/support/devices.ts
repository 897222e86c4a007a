import { connect } from 'esperanto-broker';
import { onTestFinished } from 'vitest';

/** A device in the test's own process, on a real socket, closed when the test ends. */
export async function connectDevice(id: string, mediator: string) {
  const device = await connect({ id, mediators: [mediator] });
  onTestFinished(() => device.close({ timeout: 1_000 }));
  return device;
}

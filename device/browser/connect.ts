import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import type { Random } from '../../shared/base/random.js';
import type { Device } from '../api/device.js';
import type { Sources } from '../api/files/disk.js';
import { blobSource } from '../api/files/source.js';
import { identify } from '../api/identify.js';
import { openDevice } from '../api/open.js';
import type { ConnectOptions } from '../api/options.js';
import { BrowserClock } from './clock.js';
import { openIndexedState } from './indexed-state.js';
import { browserNetwork } from './network.js';

const random: Random = {
  bytes: (length) => crypto.getRandomValues(new Uint8Array(length)),
  fraction: () => Math.random(),
};

const disk: Sources = {
  async openSource(file) {
    if (file instanceof Blob) return blobSource(file);
    throw invalid(`${quote(file)} is a path, and a browser has none. Give a File or a Blob.`);
  },
};

async function receiveFiles(): Promise<never> {
  throw new EsperantoError('unimplemented', 'A browser has no directory to receive files in. Fetch them over HTTP.');
}

/** Joins the fleet from a page or a worker. */
export function connect(options: ConnectOptions): Promise<Device> {
  const clock = new BrowserClock();
  const network = browserNetwork(clock);
  return openDevice(options, { clock, random, network, disk, identify, receiveFiles, openState: openIndexedState });
}

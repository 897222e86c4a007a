// Reports each parcel that it scans. The same function runs on a real device: see docs/reference/scenarios.md.
export default async function courier(device, { settings, signal, sleep, random }) {
  for (let parcel = 1; !signal.aborted; parcel++) {
    await device.publish({ kind: 'scan', parcel, damaged: random() < settings.damaged }, { until: 'queued' });
    await sleep(settings.everyMs * (0.5 + random()));
  }
}

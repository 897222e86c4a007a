/** Locates only the packets that somebody has subscribed to. It knows nothing of the theft detector. */
export async function startLocator(device, onChange) {
  let trackedIds = [];
  const quench = await device.quench(['id', 'x', 'y'], (interest) => {
    trackedIds = interest.values('id');
    onChange(trackedIds);
  });
  return {
    /** Publishes where each tracked packet is. */
    sweep: (positionOf) =>
      Promise.all(trackedIds.map((id) => device.publish({ id, ...positionOf(id) }, { until: 'consumed' }))),
    close: () => quench.close(),
  };
}

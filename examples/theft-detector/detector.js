import { filter } from 'esperanto-broker';

/** The doors are at this x. */
const EXIT_X = 70;

/** Follows each packet from the shelf until it is sold, and raises an alarm if it gets past the doors before that. */
export async function detectThefts(device) {
  /** For each packet, the promise of its subscription: a sale may come before that is in force. */
  const followed = new Map();

  async function checkPosition({ attributes: { id, x, y } }) {
    if (x > EXIT_X) await device.publish({ alert: 'theft', id, x, y });
  }

  await device.subscribe('unit == "shelf" && action == "removed"', ({ attributes: { id } }) => {
    // An alarm has an id and a position too, and would otherwise set off the next one.
    const positions = filter`id == ${id} && exists(x) && exists(y) && !exists(alert)`;
    if (!followed.has(id)) followed.set(id, device.subscribe(positions, checkPosition));
    return followed.get(id);
  });

  await device.subscribe('unit == "register" && action == "sold"', async ({ attributes: { id } }) => {
    const subscribing = followed.get(id);
    followed.delete(id);
    await (await subscribing)?.close();
  });
}

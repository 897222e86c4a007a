// The dispatcher's page. All that it says to the fleet is here; view.js only draws.
/* global MEDIATOR */
import { connect } from 'esperanto-broker';
import { Busy, Van } from './gen/fleet.js';
import * as view from './view.js';

const ORDER_TIMEOUT_MS = 3_600_000;

async function credentials({ publicKey, signal }) {
  const response = await fetch('/credentials', { method: 'POST', body: publicKey, signal });
  if (!response.ok) throw new Error(`the back end answered ${response.status}`);
  return response.text();
}

const desk = await connect({ id: 'desk@town', mediators: [MEDIATOR], credentials, state: 'orders', wait: false });
if (view.isOffline()) await desk.moveOut();
view.showStatus(desk.status);
desk.on('status', view.showStatus);
view.onOfflineChange((isOffline) => (isOffline ? desk.moveOut() : desk.moveIn()).catch(() => {}));

/** The order is its own key. So after a reload the same call attaches to the first, and the van gets it once. */
async function send(order) {
  const settle = view.showOrder(order);
  const van = desk.stub(Van, `${order.van}/cab`);
  const options = { key: JSON.stringify(order), timeout: ORDER_TIMEOUT_MS };
  try {
    if (order.text !== undefined) settle('Done', await van.tell({ text: order.text }, options));
    else settle('Done', `${await van.goTo({ place: order.place }, options)} blocks to go.`);
  } catch (error) {
    if (error instanceof Busy) settle('Refused', error.reason);
    else if (desk.status.state !== 'closed') settle('Failed', error.message);
  }
}

const earlier = desk.calls().map(({ key }) => JSON.parse(key));
for (const order of earlier.sort((a, b) => a.at - b.at)) send(order);
view.onOrder((order) => send({ ...order, at: Date.now() }));

await desk.subscribe('exists(driver)', ({ from, attributes }) => view.showVan(from, attributes));
for await (const { id, online } of desk.watchDevices()) if (id.startsWith('van-')) view.showVan(id, { online });

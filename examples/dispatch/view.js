// Draws the page. Whatever comes from a user or a van is set as text, never as HTML.
import { DEAD_ZONE, nameOf, TOWN } from './town.js';

const $ = (selector) => document.querySelector(selector);
const copyOf = (template, part = '*') => $(template).content.querySelector(part).cloneNode(true);
const shortName = (id) => id.split('@')[0];
const vans = new Map();

function draw(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function fill(row, title, detail, state) {
  row.querySelector('strong').textContent = title;
  row.querySelector('small').textContent = detail;
  row.querySelector('.badge').textContent = row.querySelector('.badge').dataset.state = state;
}

function drawTown() {
  const add = (tag, attributes, text = '') => {
    const shape = draw(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes);
    $('#streets').append(Object.assign(shape, { textContent: text }));
  };
  draw($('#map'), { viewBox: `-0.7 -0.7 ${TOWN.east + 1.1} ${TOWN.south + 1.1}` });
  for (let east = 0; east <= TOWN.east; east++) {
    add('path', { d: `M${east} 0V${TOWN.south}` });
    add('text', { x: east, y: -0.42 }, nameOf({ east, south: 0 })[0]);
  }
  for (let south = 0; south <= TOWN.south; south++) {
    add('path', { d: `M0 ${south}H${TOWN.east}` });
    add('text', { x: -0.42, y: south }, south + 1);
  }
  draw($('#dead-zone'), { cx: DEAD_ZONE.east, cy: DEAD_ZONE.south, r: DEAD_ZONE.radius });
  draw($('#dead-zone-name'), { x: DEAD_ZONE.east, y: DEAD_ZONE.south - 0.5 });
}

function addVan(id) {
  const van = { row: copyOf('#van'), marker: copyOf('#marker', 'g') };
  vans.set(id, van);
  Object.assign(van.row.querySelector('input'), { value: id, checked: vans.size === 1 });
  van.marker.querySelector('text').textContent = shortName(id).replace('van-', '');
  const next = [...vans.keys()].sort().find((other) => other > id);
  $('#vans').insertBefore(van.row, vans.get(next)?.row ?? null);
  markChosen();
  return van;
}

function markChosen() {
  for (const { row, marker } of vans.values()) marker.classList.toggle('chosen', row.querySelector('input').checked);
}

export function showVan(id, news) {
  const van = vans.get(id) ?? addVan(id);
  van.known = { ...van.known, ...news };
  const { driver, heading, east, south, online = true } = van.known;
  fill(van.row, shortName(id), driver ? `${driver}, heading for ${heading}` : '', online ? 'Online' : 'No signal');
  van.marker.classList.toggle('away', !online);
  van.marker.style.translate = `${east}px ${south}px`;
  if (driver && !van.marker.isConnected) $('#markers').append(van.marker);
}

/** Returns what shows the outcome. */
export function showOrder({ van, text, place }) {
  const row = $('#orders').insertBefore(copyOf('#order'), $('#orders').firstChild);
  const title = `${shortName(van)}: ${text ?? `Go to ${nameOf(place)}`}`;
  fill(row, title, 'Goes when the van can be reached.', 'Waiting');
  return (state, detail) => fill(row, title, detail, state);
}

export function showStatus({ state, reason }) {
  const names = { connecting: 'Connecting', connected: 'Online', offline: 'Offline', closed: 'Closed' };
  const name = reason === 'superseded' ? 'Open in another tab' : names[state];
  Object.assign($('#status'), { textContent: name, title: reason ?? '' }).dataset.state = name;
  document.body.dataset.state = state;
  $('main').inert = state === 'closed';
}

export function onOrder(listener) {
  const form = $('#message');
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    const { van, text } = Object.fromEntries(new FormData(form));
    if (van === undefined) return;
    listener({ van, text });
    form.elements.text.value = '';
  });
  $('#map').addEventListener('click', ({ clientX, clientY }) => {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform($('#map').getScreenCTM().inverse());
    const nearest = (blocks, most) => Math.min(most, Math.max(0, Math.round(blocks)));
    const van = new FormData(form).get('van');
    if (van !== null) listener({ van, place: { east: nearest(x, TOWN.east), south: nearest(y, TOWN.south) } });
  });
}

export const isOffline = () => sessionStorage.getItem('offline') === 'true';

export function onOfflineChange(listener) {
  $('#offline').checked = isOffline();
  $('#offline').addEventListener('change', ({ target }) => {
    sessionStorage.setItem('offline', target.checked);
    listener(target.checked);
  });
}

drawTown();
$('#vans').addEventListener('change', markChosen);

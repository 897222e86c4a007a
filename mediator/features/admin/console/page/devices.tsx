import type { VNode } from 'preact';
import { DEVICE_STATES, type DeviceView, type StatusView } from '../../../../api-views.js';
import { useLive } from './api.js';
import { count, roundTrip, span } from './format.js';
import { Badge, Browser, type Column, PAGE_ROWS, Table, type ViewProps } from './parts.js';
import { linkTo, refine } from './place.js';

const COLUMNS: readonly Column<DeviceView>[] = [
  { title: 'Device', cell: ({ device }) => <a href={linkTo('calls', { to: device })}>{device}</a> },
  { title: 'Domain', cell: ({ domain }) => domain },
  {
    title: 'State',
    cell: ({ state, offlineForMs, rttMs }) => (
      <span>
        <Badge state={state} />{' '}
        <span class="quiet">
          {offlineForMs === null ? rttMs !== null && roundTrip(rttMs) : `for ${span(offlineForMs)}`}
        </span>
      </span>
    ),
  },
  { title: 'Serves', cell: ({ peers }) => peers?.join(', ') || null },
  {
    title: 'Labels',
    cell: ({ labels }) =>
      filterLinks(
        'label',
        Object.entries(labels).map(([name, value]) => `${name}=${value}`),
      ),
  },
  { title: 'Older version of', cell: ({ outdated }) => filterLinks('outdated', outdated) },
  {
    title: 'Subscriptions',
    kind: 'number',
    cell: ({ device, subscriptions }) => countLink('subscriptions', device, subscriptions),
  },
  { title: 'Waiting here', kind: 'number', cell: ({ device, backlog }) => countLink('mailboxes', device, backlog) },
];

export function Devices({ query, status }: ViewProps & { status: StatusView }): VNode {
  const live = useLive('devices', { ...query, limit: `${PAGE_ROWS}` });
  const choice = (name: string, label: string, options: readonly (readonly [string, string])[]): VNode => (
    <select
      aria-label={label}
      value={query[name] ?? ''}
      onChange={({ currentTarget }) => refine({ [name]: currentTarget.value })}
    >
      {options.map(([value, text]) => (
        <option value={value}>{text}</option>
      ))}
    </select>
  );
  const filters = [
    choice('domain', 'Domain', [['', 'Any domain'], ...status.domains.map(({ domain }) => [domain, domain] as const)]),
    choice('state', 'State', [['', 'Any state'], ...DEVICE_STATES.map((state) => [state, state] as const)]),
    choice('outdated', 'Version', [
      ['', 'Any version'],
      ['any', 'An older version'],
      ...chosen(query.outdated === 'any' ? undefined : query.outdated),
    ]),
    ...(query.label ? [choice('label', 'Label', [['', 'Any label'], ...chosen(query.label)])] : []),
    choice('sort', 'Order', [
      ['', 'By name'],
      ['backlog', 'By backlog'],
    ]),
  ];
  return (
    <Browser
      title="Devices"
      about="Who is where, in every domain."
      searchBy="name or label"
      whenEmpty="This mediator knows of no device."
      {...{ live, query, filters }}
    >
      {(rows) => <Table columns={COLUMNS} rows={rows} keyOf={({ device }) => device} />}
    </Browser>
  );
}

function chosen(value: string | undefined): (readonly [string, string])[] {
  return value ? [[value, value]] : [];
}

function filterLinks(filter: string, values: readonly string[]): VNode | null {
  if (values.length === 0) return null;
  const links = values.map((value) => (
    <a href={linkTo('devices', { [filter]: value })}>
      <bdi>{value}</bdi>
    </a>
  ));
  return <span>{links.flatMap((link, index) => (index === 0 ? [link] : [', ', link]))}</span>;
}

function countLink(view: string, search: string, value: number): VNode | null {
  return value === 0 ? null : <a href={linkTo(view, { search })}>{count(value)}</a>;
}

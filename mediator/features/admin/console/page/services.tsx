import type { VNode } from 'preact';
import type { MemberView, ServiceView } from '../../../../api-views.js';
import { useLive } from './api.js';
import { count, counted } from './format.js';
import { Badge, Browser, type Column, PAGE_ROWS, Table, type ViewProps } from './parts.js';
import { linkTo } from './place.js';

function Member({ device, peer, domain, online, revoked, concurrency, load }: MemberView): VNode {
  return (
    <div>
      <a href={linkTo('devices', { search: device })}>{peer === null ? device : `${device}/${peer}`}</a>{' '}
      <Badge state={online ? 'online' : revoked ? 'revoked' : 'offline'} />
      <div class="quiet">
        {`${peer === null ? 'a subscriber ' : ''}in ${domain} · has ${count(load)} of ${count(concurrency)}`}
      </div>
    </div>
  );
}

const COLUMNS: readonly Column<ServiceView>[] = [
  {
    title: 'Service',
    cell: ({ service, unserved }) => (
      <div>
        <strong>{service}</strong> {unserved && <span class="badge bad">nobody takes its calls</span>}
      </div>
    ),
  },
  {
    title: 'Members',
    kind: 'prose',
    cell: ({ members }) => (
      <div>{members.length === 0 ? "None. Check the service's name, or start a member." : members.map(Member)}</div>
    ),
  },
  { title: 'New calls go to', cell: ({ dispatcher }) => dispatcher },
  {
    title: 'Waiting here',
    cell: ({ service, calls, events }) =>
      calls + events === 0 ? null : (
        <a href={linkTo('calls', { to: `service:${service}` })}>
          {[calls > 0 && counted(calls, 'call'), events > 0 && counted(events, 'event')].filter(Boolean).join(', ')}
        </a>
      ),
  },
];

export function Services({ query }: ViewProps): VNode {
  const live = useLive('services', { ...query, limit: `${PAGE_ROWS}` });
  return (
    <Browser
      title="Services"
      about="Members in every domain, with what this domain's dispatcher has given each. A call waits until a member has finished it."
      searchBy="service or member"
      whenEmpty="No service has a member, and nothing waits here for one."
      {...{ live, query }}
    >
      {(rows) => <Table columns={COLUMNS} rows={rows} keyOf={({ service }) => service} />}
    </Browser>
  );
}

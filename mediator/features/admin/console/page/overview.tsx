import type { ComponentChildren, VNode } from 'preact';
import type { DomainView, StatusView } from '../../../../api-views.js';
import { useLive } from './api.js';
import { count, counted, roundTrip, span, timeOfDay } from './format.js';
import { DomainMap } from './map.js';
import { Badge, type Column, Freshness, Table } from './parts.js';
import { linkTo } from './place.js';

const HANDOVERS_SHOWN = 6;
const LETTERS_SHOWN = 3;
const MOVES_DRAWN = 3;

const DOMAIN_COLUMNS: readonly Column<DomainView>[] = [
  { title: 'Domain', cell: ({ domain }) => <a href={linkTo('devices', { domain })}>{domain}</a> },
  {
    title: 'Link',
    cell: ({ link, via, rttMs, downForMs }) => (
      <span>
        <Badge state={link === 'self' ? 'here' : link} />{' '}
        <span class="quiet">{rttMs === null ? downForMs !== null && `for ${span(downForMs)}` : roundTrip(rttMs)}</span>
        {via.length > 0 && <span class="quiet"> via {via.join(', ')}</span>}
      </span>
    ),
  },
  {
    title: 'Online',
    kind: 'number',
    cell: ({ online, devices, link }) => `${link === 'down' ? '?' : count(online)} of ${count(devices)}`,
  },
  { title: 'Waiting here', kind: 'number', cell: ({ backlog }) => count(backlog) },
];

export function Overview({
  status: { domains, unknownDomains, backlog, counters, joined },
}: {
  status: StatusView;
}): VNode {
  const handovers = useLive('handovers', { limit: `${HANDOVERS_SHOWN}` });
  const dead = useLive('dead-letters', { limit: `${LETTERS_SHOWN}`, values: 'none' });
  const sum = (field: 'online' | 'devices'): number => domains.reduce((total, domain) => total + domain[field], 0);
  const { expired = 0, refused = 0, dropped = 0, delivered = 0, forwarded = 0 } = counters;
  return (
    <section class="overview">
      <h1 class="unseen">Overview</h1>
      {!joined && <p class="notice">A mediator given to --join has never answered, so domains may be missing.</p>}
      {unknownDomains.map(({ domain, backlog: tuples, nearest }) => (
        <p key={domain} class="notice">
          <a href={linkTo('mailboxes', { search: domain })}>{counted(tuples, 'tuple')}</a>
          {` ${tuples === 1 ? 'waits' : 'wait'} for ${domain}, which is not a known domain.`}
          {nearest !== null && ` Did you mean ${nearest}?`}
        </p>
      ))}
      <div class="tiles">
        <Tile
          view="devices"
          title="Devices online"
          value={sum('online')}
          note={`of ${count(sum('devices'))} in ${counted(domains.length, 'domain')}`}
        />
        <Tile view="calls" title="Sent to receivers" value={delivered} note={`${count(forwarded)} sent on`} />
        <Tile view="mailboxes" title="Waiting here" value={backlog} note="tuples in mailboxes" />
        <Tile
          view="dead"
          title="Expired since start"
          value={expired}
          note={`${count(refused)}\u00a0refused, ${count(dropped)}\u00a0dropped`}
        />
      </div>
      <Panel title="Domains" view="devices" more="Who is where">
        <DomainMap domains={domains} moves={handovers.answer?.items.slice(0, MOVES_DRAWN) ?? []} />
        <div class="domains">
          <Table columns={DOMAIN_COLUMNS} rows={domains} keyOf={({ domain }) => domain} />
        </div>
      </Panel>
      <div class="column">
        <Panel title="Handovers" view="handovers" more="All handovers">
          <Freshness live={handovers} />
          {handovers.answer?.total === 0 && <p class="empty">No handover is on record.</p>}
          <ul class="feed">
            {handovers.answer?.items.map(({ number, at, device, from, to }) => (
              <li key={number}>
                <time class="quiet">{timeOfDay(at)}</time>
                <a href={linkTo('devices', { search: device })}>{device}</a>
                <span>{`${from} → ${to}`}</span>
              </li>
            ))}
          </ul>
        </Panel>
        <Panel title="Dead letters" view="dead" more={dead.answer?.total ? `All ${count(dead.answer.total)}` : 'All'}>
          <Freshness live={dead} />
          {dead.answer && dead.answer.unasked.length > 0 && (
            <p class="old">{`Could not ask ${dead.answer.unasked.join(', ')}.`}</p>
          )}
          {dead.answer?.total === 0 && <p class="empty">No dead letter is kept.</p>}
          <ul class="feed">
            {dead.answer?.items.map(({ id, from, method, cause, reason, diedAt }) => (
              <li key={from + id}>
                <time class="quiet">{timeOfDay(diedAt)}</time>
                <a href={linkTo('dead', { id })}>{`${method || 'A plain tuple'} from ${from}`}</a>
                <Badge state={cause} />
                <p class="quiet">{reason}</p>
              </li>
            ))}
          </ul>
        </Panel>
      </div>
    </section>
  );
}

function Tile({ view, title, value, note }: { view: string; title: string; value: number; note: string }): VNode {
  return (
    <a class="card tile" href={linkTo(view)}>
      <span>{title}</span>
      <strong>{count(value)}</strong>
      <span class="quiet">{note}</span>
    </a>
  );
}

function Panel({
  title,
  view,
  more,
  children,
}: {
  title: string;
  view: string;
  more: string;
  children: ComponentChildren;
}): VNode {
  return (
    <div class="card">
      <div class="heading">
        <h2>{title}</h2>
        <a href={linkTo(view)}>{more}</a>
      </div>
      {children}
    </div>
  );
}

import type { VNode } from 'preact';
import type {
  HandoverView,
  LaneView,
  LossView,
  LostEventsView,
  MailboxView,
  SubscriptionView,
} from '../../../../api-views.js';
import { useLive } from './api.js';
import { count, counted, size, timeOfDay } from './format.js';
import {
  Badge,
  Browser,
  CallLink,
  type Column,
  describeLoss,
  Freshness,
  PAGE_ROWS,
  Table,
  TupleFacts,
  Values,
  type ViewProps,
} from './parts.js';
import { linkTo } from './place.js';

const MAILBOXES_PER_PAGE = 20;
const LANE_NAMES = new Map([
  ['', 'plain tuples'],
  ['$replies', 'replies'],
  ['$events', 'events'],
]);

const LANE_COLUMNS: readonly Column<LaneView & { box: MailboxView }>[] = [
  {
    title: 'Mailbox',
    cell: ({ box: { mailbox, lanes, laneCount }, lane, priority }) => (
      <div>
        <a href={linkTo('calls', { to: mailbox })}>{mailbox}</a>
        <div class="quiet">
          {LANE_NAMES.get(lane) ?? `calls to ${lane}`}
          {priority !== 'normal' && `, ${priority}`}
          {lane === lanes.at(-1)?.lane &&
            priority === lanes.at(-1)?.priority &&
            laneCount > lanes.length &&
            `; ${counted(laneCount - lanes.length, 'more lane')}`}
        </div>
      </div>
    ),
  },
  {
    title: 'Tuples',
    kind: 'number',
    cell: ({ tuples, bytes }) => (
      <div>
        {count(tuples)}
        <div class="quiet">{size(bytes)}</div>
      </div>
    ),
  },
  { title: 'Why', kind: 'prose', cell: ({ reason }) => reason },
  {
    title: 'Oldest',
    kind: 'prose',
    cell: ({ oldest }) =>
      oldest && (
        <div>
          <CallLink id={oldest.id}>{`${oldest.operation || oldest.kind} from ${oldest.from}`}</CallLink>
          <TupleFacts tuple={oldest} />
        </div>
      ),
  },
];

export function Mailboxes({ query }: ViewProps): VNode {
  const live = useLive('mailboxes', { ...query, limit: `${MAILBOXES_PER_PAGE}` });
  return (
    <Browser
      title="Mailboxes"
      about="What this mediator holds, lane by lane. Mailboxes of unknown domains are first, and then the fullest."
      searchBy="receiver"
      whenEmpty="Nothing waits here."
      pageRows={MAILBOXES_PER_PAGE}
      {...{ live, query }}
    >
      {(boxes) => (
        <Table
          columns={LANE_COLUMNS}
          rows={boxes.flatMap((box) => box.lanes.map((lane) => ({ ...lane, box })))}
          keyOf={({ box, lane, priority }) => `${box.mailbox}/${lane} ${priority}`}
        />
      )}
    </Browser>
  );
}

const SUBSCRIPTION_COLUMNS: readonly Column<SubscriptionView>[] = [
  { title: 'Device', cell: ({ device }) => <a href={linkTo('devices', { search: device })}>{device}</a> },
  {
    title: 'To',
    cell: ({ topic }) => topic.replace(/ \*$/, ' any server').replace(' ', ' from ') || 'published events',
  },
  { title: 'Filter', kind: 'prose', cell: ({ filter }) => (filter === '' ? null : <code>{filter}</code>) },
  {
    title: 'Threshold',
    cell: ({ threshold }) => threshold?.toLocaleString('en', { maximumSignificantDigits: 4 }) ?? null,
  },
  {
    title: 'Kept',
    cell: ({ id, named, lasting }) =>
      lasting ? 'with its state file' : named ? `as ${id.slice(id.indexOf(':') + 1)}` : null,
  },
  { title: 'Keys', cell: ({ keyed }) => (keyed ? 'yes' : null) },
];

export function Subscriptions({ query }: ViewProps): VNode {
  const live = useLive('subscriptions', { ...query, limit: `${PAGE_ROWS}` });
  return (
    <Browser
      title="Subscriptions"
      about="Subscribers, listeners and members of groups, in every domain."
      searchBy="device, topic or filter"
      whenEmpty="No device subscribes to anything."
      {...{ live, query }}
    >
      {(rows) => <Table columns={SUBSCRIPTION_COLUMNS} rows={rows} keyOf={({ device, id }) => `${device} ${id}`} />}
    </Browser>
  );
}

const HANDOVER_COLUMNS: readonly Column<HandoverView>[] = [
  { title: 'Device', cell: ({ device }) => <a href={linkTo('devices', { search: device })}>{device}</a> },
  { title: 'Moved', cell: ({ from, to }) => `${from} → ${to}` },
  { title: 'At', cell: ({ at }) => <time>{timeOfDay(at)}</time> },
  { title: 'Waited here', kind: 'number', cell: ({ backlog }) => (backlog === 0 ? null : count(backlog)) },
];

export function Handovers({ query }: ViewProps): VNode {
  const live = useLive('handovers', { ...query, limit: `${PAGE_ROWS}` });
  return (
    <Browser
      title="Handovers"
      about="Moves between any two domains, in the last 7 days."
      searchBy="device or domain"
      whenEmpty="No handover is on record."
      {...{ live, query }}
    >
      {(rows) => <Table columns={HANDOVER_COLUMNS} rows={rows} keyOf={({ number }) => number} />}
    </Browser>
  );
}

const LOSS_COLUMNS: readonly Column<LossView>[] = [
  {
    title: 'What',
    cell: (loss) => (
      <div>
        <strong>{describeLoss(loss)}</strong>
        <div>{`${loss.from} → ${loss.to || 'subscribers'}`}</div>
        <div class="quiet">
          {loss.count > 1 && 'only counted, among them '}
          <CallLink id={loss.id} />
        </div>
        <Values preview={loss.preview} />
      </div>
    ),
  },
  { title: 'Fate', cell: ({ fate }) => <Badge state={fate} /> },
  { title: 'At', cell: ({ at }) => <time>{timeOfDay(at)}</time> },
  {
    title: 'Why',
    kind: 'prose',
    cell: ({ reason, advice }) => (
      <div>
        {reason}
        <div class="quiet">{advice}</div>
      </div>
    ),
  },
];

const SUBSCRIBERS_SHOWN = 10;
const LOST_EVENT_COLUMNS: readonly Column<LostEventsView>[] = [
  {
    title: 'Subscriber',
    cell: ({ subscriber }) => <a href={linkTo('devices', { search: subscriber })}>{subscriber}</a>,
  },
  { title: 'Expired', kind: 'number', cell: ({ expired }) => count(expired) },
  { title: 'Dropped', kind: 'number', cell: ({ dropped }) => count(dropped) },
  { title: 'Refused', kind: 'number', cell: ({ refused }) => count(refused) },
  { title: 'Set aside', kind: 'number', cell: ({ setAside }) => count(setAside) },
  { title: 'Last', cell: ({ lastAt }) => <time>{timeOfDay(lastAt)}</time> },
];

function LostEvents({ search }: { search: string }): VNode | null {
  const live = useLive('lost-events', { search, limit: `${SUBSCRIBERS_SHOWN}` });
  const { items = [], total = 0 } = live.answer ?? {};
  if (total === 0) return null;
  return (
    <section>
      <h2>Events lost by each subscriber</h2>
      {total > items.length && (
        <p class="quiet">{`The latest ${items.length} of ${count(total)}. Search for others.`}</p>
      )}
      <Freshness live={live} />
      <Table columns={LOST_EVENT_COLUMNS} rows={items} keyOf={({ subscriber }) => subscriber} />
    </section>
  );
}

export function Losses({ query }: ViewProps): VNode {
  const live = useLive('losses', { ...query, limit: `${PAGE_ROWS}` });
  return (
    <>
      <Browser
        title="Discarded"
        about="What was lost here in the last 7 days and is no dead letter: events, replies, and calls that this mediator had not acknowledged."
        searchBy="id, name or value"
        whenEmpty="No loss is on record here."
        {...{ live, query }}
      >
        {(rows) => <Table columns={LOSS_COLUMNS} rows={rows} keyOf={({ number, id }) => `${number} ${id}`} />}
      </Browser>
      <LostEvents search={query.search ?? ''} />
    </>
  );
}

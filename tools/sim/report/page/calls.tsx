import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { CallStory, Mark, Report } from '../data.js';
import { count, matches, moment, some, span } from './format.js';
import { Sequence } from './sequence.js';

const CALLS_PER_PAGE = 50;
const MARKS: Readonly<Record<Mark, string>> = {
  broke: 'Broke a promise',
  failed: 'Failed',
  crossed: 'Crossed a handover',
};

type View = Mark | 'slowest' | 'all';
const VIEWS: readonly (readonly [View, string])[] = [
  ['broke', MARKS.broke],
  ['slowest', 'Slowest'],
  ['failed', MARKS.failed],
  ['crossed', MARKS.crossed],
  ['all', 'By time'],
];

function inView(calls: readonly CallStory[], view: View): readonly CallStory[] {
  if (view === 'all') return calls;
  if (view !== 'slowest') return calls.filter(({ marks }) => marks.includes(view));
  return calls.filter(({ latencyMs }) => latencyMs !== null).sort((a, b) => (b.latencyMs ?? 0) - (a.latencyMs ?? 0));
}

function textOf({ workload, method, n, sender, address, outcome, breaches, ways }: CallStory): string {
  return [
    workload,
    method,
    `#${n}`,
    sender,
    address,
    outcome,
    ...breaches,
    ...ways.map(({ receiver }) => receiver),
  ].join(' ');
}

export function Calls({ report: { calls, totals, domains, live } }: { report: Report }): JSX.Element {
  const [view, setView] = useState<View>(() => VIEWS.find(([name]) => inView(calls, name).length > 0)?.[0] ?? 'all');
  const [search, setSearch] = useState('');
  const [shown, setShown] = useState(CALLS_PER_PAGE);
  const [picked, setPicked] = useState<CallStory>();
  const found = search.trim() === '' ? calls : calls.filter((call) => matches(search, textOf(call)));
  const listed = inView(found, view);
  const chosen = picked !== undefined && listed.includes(picked) ? picked : listed[0];
  const find = (text: string): void => {
    setSearch(text);
    if (!inView(calls, view).some((call) => matches(text, textOf(call)))) setView('all');
  };
  return (
    <section class="card" aria-labelledby="calls">
      <div class="heading">
        <h2 id="calls">Follow a call</h2>
        <div class="controls">
          <input
            type="search"
            placeholder="Device, method or error"
            aria-label="Find a call"
            onInput={(event) => find(event.currentTarget.value)}
          />
        </div>
      </div>
      <div class="views" role="group" aria-label="Which calls">
        {VIEWS.map(([name, label]) => (
          <button
            aria-pressed={name === view}
            disabled={name !== view && inView(found, name).length === 0}
            onClick={() => setView(name)}
          >
            {label}
          </button>
        ))}
      </div>
      {chosen === undefined ? (
        <p class="note">No call here matches.</p>
      ) : (
        <div class="explorer">
          <ul class="call-list" aria-label="Calls">
            {listed.slice(0, shown).map((call) => (
              <li>
                <button aria-pressed={call === chosen} onClick={() => setPicked(call)}>
                  <span>{call.sender}</span>
                  <strong class={call.marks.includes('failed') || call.marks.includes('broke') ? 'bad' : ''}>
                    {call.latencyMs !== null ? span(call.latencyMs) : call.marks.includes('failed') ? 'never ran' : '–'}
                  </strong>
                  <span class="muted">
                    {call.method} #{call.n}
                  </span>
                  <span class="muted">at {moment(call.sentAtMs, 1)}</span>
                </button>
              </li>
            ))}
            {listed.length > shown && (
              <li>
                <button onClick={() => setShown(shown + 4 * CALLS_PER_PAGE)}>Show more</button>
              </li>
            )}
          </ul>
          <Story key={calls.indexOf(chosen)} call={chosen} domains={domains} live={live} />
        </div>
      )}
      <p class="note">
        {calls.length < totals.sent
          ? `This page holds ${count(calls.length)} of the ${some(totals.sent, 'call')}: the slowest, some of each kind above, and an even sample of the rest.`
          : `This page holds all ${some(totals.sent, 'call')}.`}{' '}
        In the whole run, {count(totals.crossed)} crossed a handover.
      </p>
    </section>
  );
}

function Story({ call, domains, live }: { call: CallStory; domains: readonly string[]; live: boolean }): JSX.Element {
  const [wayIndex, setWayIndex] = useState(0);
  const way = call.ways[wayIndex];
  return (
    <article class="story">
      <h3>
        <span>
          {call.method} #{call.n}: {call.workload}
        </span>
        {call.marks.map((mark) => (
          <span class={mark === 'crossed' ? 'badge' : 'badge bad'}>{MARKS[mark]}</span>
        ))}
      </h3>
      <p class="muted">
        Made by {call.sender} at {moment(call.sentAtMs, 3)}. {call.outcome}
      </p>
      {call.breaches.map((text) => (
        <p class="bad">{text}</p>
      ))}
      {call.receiverCount > 1 && (
        <label class="note">
          <select onChange={(event) => setWayIndex(event.currentTarget.selectedIndex)}>
            {call.ways.map(({ receiver }) => (
              <option>To {receiver}</option>
            ))}
          </select>
          The worst served of its {count(call.receiverCount)} receivers
        </label>
      )}
      {!call.hasHops && (
        <p class="note">
          {live ? 'A live run does not record hops.' : 'The hops of this call were not kept.'} This is only what its
          applications saw.
        </p>
      )}
      {way !== undefined && <Sequence call={call} way={way} domains={domains} />}
    </article>
  );
}

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { CallState, CallView, StatusView } from '../../../../api-views.js';
import { useLive } from './api.js';
import { timeOfDay } from './format.js';
import { Badge, CallLink, Freshness, TupleFacts, Values, type ViewProps } from './parts.js';
import { linkTo } from './place.js';

const FIELDS = [
  { name: 'from', label: 'Sender', example: 'robot-7@south' },
  { name: 'to', label: 'Receiver', example: 'hub@north/dispatch' },
  { name: 'id', label: 'Call id', example: 'k3Jx9_Qw.17' },
];
const KEEPS_VALUES: readonly CallState[] = ['waiting', 'running', 'expired', 'refused'];

export function Calls({ query, status }: ViewProps & { status: StatusView }): VNode {
  const link = linkTo('calls', query);
  // What is being typed counts only until the address changes.
  const [draft, setDraft] = useState({ link, query });
  const typed = draft.link === link ? draft.query : query;
  const submit = (event: Event): void => {
    event.preventDefault();
    location.hash = linkTo('calls', typed);
  };
  return (
    <section>
      <h1>Where is my call?</h1>
      <p class="quiet">
        Fill in what you know. Any one of the three is enough, or part of one. Every domain is searched.
      </p>
      <form class="controls finder" onSubmit={submit}>
        {FIELDS.map(({ name, label, example }) => (
          <label>
            {label}
            <input
              placeholder={example}
              autocapitalize="off"
              spellcheck={false}
              value={typed[name] ?? ''}
              onInput={({ currentTarget }) => setDraft({ link, query: { ...typed, [name]: currentTarget.value } })}
            />
          </label>
        ))}
        <button class="primary">Find</button>
      </form>
      <div aria-live="polite">
        {Object.keys(query).length > 0 && <Findings key={link} query={query} here={status.domain} />}
      </div>
    </section>
  );
}

function Findings({ query, here }: ViewProps & { here: string }): VNode {
  const live = useLive('calls', query);
  if (live.answer === undefined) return <Freshness live={live} />;
  const { summary, calls } = live.answer;
  return (
    <>
      <Freshness live={live} />
      {summary !== calls[0]?.explanation && <p class="summary">{summary}</p>}
      {calls.length > 0 && (
        <ul class="card findings" aria-live="off">
          {calls.map((call) => (
            <Finding key={`${call.id} ${call.to} ${call.reply}`} call={call} here={here} />
          ))}
        </ul>
      )}
    </>
  );
}

function Finding({ call, here }: { call: CallView; here: string }): VNode {
  const { id, from, to, operation, reply, mediator, state, explanation, advice, at, tuple, preview, trail } = call;
  const areValuesElsewhere =
    mediator !== here && preview === null && !reply && !call.deadLetter && KEEPS_VALUES.includes(state);
  return (
    <li>
      <div class="line">
        <Badge state={state} />
        <strong>{reply ? `Reply of ${to} to ${from}` : `${from} → ${to || 'subscribers'}`}</strong>
        <span class="quiet">{operation}</span>
        <CallLink id={id} />
        {at !== null && <time class="quiet">{timeOfDay(at)}</time>}
        {mediator !== here && <span class="quiet">{`as told by ${mediator}`}</span>}
        {call.deadLetter && <a href={linkTo('dead', { id })}>Show its dead letter</a>}
        {call.consoleUrl !== null && (
          <a href={call.consoleUrl + linkTo('calls', { id })}>{`Open in the console of ${mediator}`}</a>
        )}
      </div>
      <p>{`${explanation} ${advice}`}</p>
      {tuple === null ? <Values preview={preview} /> : <TupleFacts tuple={tuple} />}
      {areValuesElsewhere && <p class="quiet">{`Only the console of ${mediator} can show its values.`}</p>}
      {trail.map((step) => (
        <p key={step.mediator} class="quiet trail">
          {`At ${step.mediator}${step.at === null ? '' : `, ${timeOfDay(step.at)}`}: ${step.explanation}`}
        </p>
      ))}
    </li>
  );
}

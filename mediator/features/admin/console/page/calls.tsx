import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { CallView } from '../../../../api-views.js';
import { useLive } from './api.js';
import { timeOfDay } from './format.js';
import { Badge, CallLink, Refusal, TupleFacts, type ViewProps } from './parts.js';
import { linkTo } from './place.js';

const FIELDS = [
  { name: 'from', label: 'Sender', example: 'robot-7@south' },
  { name: 'to', label: 'Receiver', example: 'hub@north/dispatch' },
  { name: 'id', label: 'Call id', example: 'k3Jx9_Qw.17' },
];

export function Calls({ query }: ViewProps): VNode {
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
      <p class="quiet">Fill in what you know. Any one of the three is enough.</p>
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
      <div aria-live="polite">{Object.keys(query).length > 0 && <Findings key={link} query={query} />}</div>
    </section>
  );
}

function Findings({ query }: ViewProps): VNode {
  const live = useLive('calls', query);
  const { answer, trouble } = live;
  if (answer === undefined) return trouble ? <Refusal live={live} /> : <p class="quiet">Looking…</p>;
  const { summary, calls } = answer;
  return (
    <>
      {summary !== calls[0]?.explanation && <p class="summary">{summary}</p>}
      {calls.length > 0 && (
        <ul class="card findings" aria-live="off">
          {calls.map((call) => (
            <Finding key={`${call.id} ${call.to} ${call.reply}`} call={call} />
          ))}
        </ul>
      )}
    </>
  );
}

function Finding({
  call: { id, from, to, operation, reply, state, explanation, advice, at, tuple },
}: {
  call: CallView;
}): VNode {
  return (
    <li>
      <div class="line">
        <Badge state={state} />
        <strong>{reply ? `Reply of ${to} to ${from}` : `${from} → ${to || 'subscribers'}`}</strong>
        <span class="quiet">{operation}</span>
        <CallLink id={id} />
        {at !== null && <time class="quiet">{timeOfDay(at)}</time>}
      </div>
      <p>{`${explanation} ${advice}`}</p>
      {tuple && <TupleFacts tuple={tuple} />}
    </li>
  );
}

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { DEAD_CAUSES, type DeadLettersView, type DeadLetterView, type RetriesView } from '../../../../api-views.js';
import { order, type Query, useLive } from './api.js';
import { count, counted, size, timeOfDay } from './format.js';
import { Badge, CallLink, type Column, Freshness, PAGE_ROWS, Table, Values, type ViewProps } from './parts.js';
import { linkTo, refine } from './place.js';

const PERIODS = { '': 'Any time', '1h': 'Last hour', '12h': 'Last 12 hours', '1d': 'Last day' };
const STATES = { '': 'Not retried', retried: 'Retried', all: 'Retried or not' };
const FAILURES_SHOWN = 5;

/** What the operator is about to send again. */
interface Plan {
  readonly filter: Query;
  readonly title: string;
  /** Of a single letter, which may be corrected. */
  readonly address?: string;
  readonly warning: string | null;
}

export function DeadLetters({ query }: ViewProps): VNode {
  const live = useLive('dead-letters', { ...query, limit: `${PAGE_ROWS}` });
  const [plan, setPlan] = useState<Plan>();
  const { answer } = live;
  const filter = Object.fromEntries(Object.entries(query).filter(([name]) => name !== 'after'));
  const narrow = (changes: Query): void => refine({ ...changes, after: '' });
  const causes = DEAD_CAUSES.map((cause) => [cause, cause.replaceAll('_', ' ')] as const);
  const canRetryAll = answer !== undefined && answer.total > 1 && (query.state ?? query.id) === undefined;
  return (
    <section>
      <h1>Dead letters</h1>
      <p class="quiet">Calls and writes that were acknowledged and will never run, in every domain.</p>
      <div class="controls letter-filters" role="search">
        <input
          type="search"
          aria-label="Search"
          placeholder="Search by id, name or method"
          value={query.search ?? query.id ?? ''}
          onInput={({ currentTarget }) => narrow({ search: currentTarget.value, id: '' })}
        />
        <Choice label="Cause" name="cause" choices={[['', 'Any cause'], ...causes]} {...{ query, narrow }} />
        <Choice label="Time" name="since" choices={Object.entries(PERIODS)} {...{ query, narrow }} />
        <Choice label="State" name="state" choices={Object.entries(STATES)} {...{ query, narrow }} />
        {canRetryAll && (
          <button type="button" onClick={() => setPlan(planForAll(filter, answer))}>
            {`Retry all ${count(answer.total)}…`}
          </button>
        )}
        {answer && answer.items.length > 0 && <Pager listing={answer} query={query} />}
      </div>
      <Freshness live={live} />
      {answer && answer.unasked.length > 0 && (
        <p class="notice">{`Could not ask ${answer.unasked.join(', ')}. The dead letters there are not listed.`}</p>
      )}
      {answer && (
        <div class="card">
          {answer.items.length > 0 ? (
            <Table
              columns={columnsFor(answer.domain, setPlan)}
              rows={answer.items}
              keyOf={({ id, from }) => from + id}
            />
          ) : (
            <p class="empty">{Object.keys(query).length > 0 ? 'Nothing matches.' : 'No dead letter is kept.'}</p>
          )}
        </div>
      )}
      {answer && (answer.next !== null || query.after !== undefined) && (
        <div class="controls">
          <Pager listing={answer} query={query} />
        </div>
      )}
      {plan && <RetryDialog plan={plan} close={() => setPlan(undefined)} />}
    </section>
  );
}

function columnsFor(here: string, propose: (plan: Plan) => void): Column<DeadLetterView>[] {
  return [
    {
      title: 'What',
      cell: (letter) => (
        <div>
          <strong>{letter.method || 'A plain tuple'}</strong>
          <div>{`${letter.from} → ${letter.to}`}</div>
          <div class="quiet">
            <CallLink id={letter.id} />
            {letter.retryOf !== null && ` · a retry of ${letter.retryOf}`}
          </div>
          <LetterValues letter={letter} here={here} />
        </div>
      ),
    },
    { title: 'Cause', cell: ({ cause }) => <Badge state={cause} /> },
    {
      title: 'Died',
      cell: ({ diedAt, sentAt }) => (
        <div>
          <time>{timeOfDay(diedAt)}</time>
          {sentAt !== null && (
            <div class="quiet">
              sent <time>{timeOfDay(sentAt)}</time>
            </div>
          )}
        </div>
      ),
    },
    {
      title: 'Why',
      kind: 'prose',
      cell: ({ reason, doubt }) => (
        <div>
          {reason}
          {doubt !== null && <div class="doubt">{doubt}</div>}
        </div>
      ),
    },
    {
      title: 'Retry',
      cell: (letter) => {
        const { id, from, to, retry, bytes, doubt } = letter;
        if (retry !== null) return <CallLink id={retry.id}>{`Sent ${timeOfDay(retry.at)}`}</CallLink>;
        const plan = { filter: { id, sender: from }, title: `Retry ${id}?`, address: to, warning: doubt };
        return bytes === 0 ? null : (
          <button type="button" aria-label={`Retry ${id}`} onClick={() => propose(plan)}>
            Retry…
          </button>
        );
      },
    },
  ];
}

function LetterValues({ letter, here }: { letter: DeadLetterView; here: string }): VNode | null {
  const { id, preview, bytes, mediator, consoleUrl, retry } = letter;
  if (preview !== null) return <Values preview={preview} />;
  if (bytes === 0) return retry === null ? <div class="quiet">Its values were not kept.</div> : null;
  if (mediator === here) return <div class="quiet">{`${size(bytes)}. "esperanto dead show" prints its values.`}</div>;
  const words = `Only the console of ${mediator} can show its values.`;
  return (
    <div class="quiet">{consoleUrl === null ? words : <a href={consoleUrl + linkTo('dead', { id })}>{words}</a>}</div>
  );
}

/** Bounded by the newest that is shown, so that it takes no letter which came while the operator was deciding. */
function planForAll(filter: Query, { total, newestAt }: DeadLettersView): Plan {
  const until = filter.until ?? new Date(Date.parse(newestAt ?? '') + 1).toISOString();
  return {
    filter: { ...filter, until },
    title: `Retry ${counted(total, 'dead letter')}?`,
    warning: 'Those whose row says so may have run already.',
  };
}

function Choice(props: {
  label: string;
  name: string;
  choices: readonly (readonly [string, string])[];
  query: Query;
  narrow: (changes: Query) => void;
}): VNode {
  const { label, name, choices, query, narrow } = props;
  const value = query[name] ?? '';
  const all = choices.some(([choice]) => choice === value) ? choices : [...choices, [value, value]];
  return (
    <select aria-label={label} value={value} onChange={({ currentTarget }) => narrow({ [name]: currentTarget.value })}>
      {all.map(([choice, text]) => (
        <option value={choice}>{text}</option>
      ))}
    </select>
  );
}

function Pager({ listing: { items, total, next }, query }: ViewProps & { listing: DeadLettersView }): VNode {
  const button = (label: string, after: string | null): VNode => {
    const turn = (): void => {
      if (after === null) return;
      refine({ after });
      scrollTo(0, 0);
    };
    return (
      <button type="button" aria-disabled={after === null} onClick={turn}>
        {label}
      </button>
    );
  };
  return (
    <div class="pager">
      <span class="quiet">{`${count(items.length)} of ${count(total)}`}</span>
      {button('Newest', query.after === undefined ? null : '')}
      {button('Older', next)}
    </div>
  );
}

type Progress = 'asking' | 'sending' | { readonly trouble: string } | RetriesView;

function RetryDialog({ plan, close }: { plan: Plan; close: () => void }): VNode {
  const [address, setAddress] = useState(plan.address);
  const [progress, setProgress] = useState<Progress>('asking');
  const isDone = typeof progress === 'object' && 'failed' in progress && progress.failed === 0;
  async function submit(event: Event): Promise<void> {
    event.preventDefault();
    if (progress === 'sending') return;
    setProgress('sending');
    const correction: Query = address === plan.address ? {} : { to: address ?? '' };
    const { answer, trouble } = await order<RetriesView>('dead-letters/retry', { ...plan.filter, ...correction });
    setProgress(answer ?? { trouble: `${trouble?.message} It is safe to try again: nothing is sent twice.` });
  }
  return (
    <dialog class="card" aria-labelledby="retry-title" ref={open} onClose={close}>
      <form class="gate" onSubmit={(event) => void submit(event)}>
        <h2 id="retry-title">{plan.title}</h2>
        <p class="quiet">Each goes as a new call, in its first sender's name and under today's policy.</p>
        {plan.warning !== null && <p class="doubt">{plan.warning}</p>}
        {address !== undefined && (
          <label>
            Address
            <input
              required
              pattern="\s*\S+\s*"
              autocapitalize="off"
              spellcheck={false}
              value={address}
              onInput={({ currentTarget }) => setAddress(currentTarget.value)}
            />
          </label>
        )}
        <div role="status">
          {progress === 'sending' ? 'Sending…' : progress !== 'asking' && <Result of={progress} />}
        </div>
        <div class="controls">
          {!isDone && <button class="primary">Retry</button>}
          <button type="button" onClick={close}>
            {progress === 'asking' ? 'Cancel' : 'Close'}
          </button>
        </div>
      </form>
    </dialog>
  );
}

function Result({ of: result }: { of: Exclude<Progress, string> }): VNode {
  if ('trouble' in result) return <p class="notice">{result.trouble}</p>;
  const { sent, failed, items, unasked } = result;
  const reasons = [...new Set(items.flatMap(({ reason }) => reason ?? []))].slice(0, FAILURES_SHOWN);
  const nothing = items.length === 0 ? 'No such letter is kept any longer.' : 'It had been sent before.';
  return (
    <>
      {(sent > 0 || failed === 0) && <p>{sent > 0 ? `Sent ${counted(sent, 'call')} again.` : nothing}</p>}
      {failed > 0 && <p class="notice">{`${count(failed)} could not be sent. ${reasons.join(' ')}`}</p>}
      {unasked.length > 0 && <p class="doubt">{`Could not ask ${unasked.join(', ')}.`}</p>}
    </>
  );
}

function open(dialog: HTMLDialogElement | null): void {
  if (dialog?.open === false) queueMicrotask(() => dialog.showModal());
}

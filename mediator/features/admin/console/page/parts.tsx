import type { ComponentChildren, VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import { DEAD_CAUSES, type Listing, type LossView, type TupleView } from '../../../../api-views.js';
import type { Live, Query } from './api.js';
import { count, size, span, timeOfDay } from './format.js';
import { linkTo, refine } from './place.js';

export const PAGE_ROWS = 50;

const TONES = new Map([
  ...['online', 'up', 'done', 'running'].map((state) => [state, 'good'] as const),
  ...['waiting', 'unreachable', ...DEAD_CAUSES.filter((cause) => cause.startsWith('expired'))].map(
    (state) => [state, 'warn'] as const,
  ),
  ...['down', 'revoked', 'dropped', 'dead', ...DEAD_CAUSES.filter((cause) => !cause.startsWith('expired'))].map(
    (state) => [state, 'bad'] as const,
  ),
]);

export interface ViewProps {
  readonly query: Query;
}

export interface Column<Row> {
  readonly title: string;
  readonly kind?: 'number' | 'prose';
  /** Null where there is nothing to say. */
  readonly cell: (row: Row) => ComponentChildren;
}

export function Badge({ state }: { state: string }): VNode {
  return <span class={`badge ${TONES.get(state) ?? ''}`}>{state.replaceAll('_', ' ')}</span>;
}

export function Table<Row>(props: {
  columns: readonly Column<Row>[];
  rows: readonly Row[];
  keyOf: (row: Row) => string | number;
}): VNode {
  const { columns, rows, keyOf } = props;
  return (
    <table>
      <thead>
        <tr>
          {columns.map(({ title, kind }) => (
            <th scope="col" class={kind}>
              {title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={keyOf(row)}>
            {columns.map(({ title, kind, cell }) => (
              <td class={kind} data-title={title}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

interface BrowserProps<Item> extends ViewProps {
  readonly title: string;
  readonly about: string;
  readonly searchBy: string;
  readonly whenEmpty: string;
  readonly live: Live<Listing<Item> & { readonly trimmed?: boolean }>;
  readonly pageRows?: number;
  readonly filters?: ComponentChildren;
  readonly children: (items: readonly Item[]) => ComponentChildren;
}

/** A list that the mediator searches and pages. */
export function Browser<Item>(props: BrowserProps<Item>): VNode {
  const { title, about, searchBy, whenEmpty, live, query, filters, children, pageRows = PAGE_ROWS } = props;
  const { answer } = live;
  const isNarrowed = Object.keys(query).some((name) => name !== 'sort' && name !== 'offset');
  // A list shrinks under its reader, and a link outlasts the list that it was made from.
  const isPastTheEnd = answer !== undefined && answer.offset > 0 && answer.offset >= answer.total;
  useEffect(() => {
    if (isPastTheEnd && `${answer.offset}` === query.offset)
      turnTo(pageRows * (Math.ceil(answer.total / pageRows) - 1));
  }, [answer]);
  return (
    <section>
      <h1>{title}</h1>
      <p class="quiet">{about}</p>
      <div class="controls" role="search">
        <input
          type="search"
          aria-label="Search"
          placeholder={`Search by ${searchBy}`}
          value={query.search ?? ''}
          onInput={({ currentTarget }) => refine({ search: currentTarget.value })}
        />
        {filters}
        {answer && answer.items.length > 0 && <Pager listing={answer} pageRows={pageRows} />}
      </div>
      <Freshness live={live} />
      {answer && !isPastTheEnd && (
        <div class="card">
          {answer.items.length > 0 ? (
            children(answer.items)
          ) : (
            <p class="empty">{isNarrowed ? 'Nothing matches.' : whenEmpty}</p>
          )}
        </div>
      )}
      {answer && answer.total > pageRows && !isPastTheEnd && (
        <div class="controls">
          <Pager listing={answer} pageRows={pageRows} onTurn={() => scrollTo(0, 0)} />
        </div>
      )}
      {answer?.trimmed && <p class="quiet footnote">Older records have been forgotten.</p>}
    </section>
  );
}

/** Says why there is no answer, or that the one shown is old. Nothing that is unknown may pass for empty. */
export function Freshness({ live: { answer, answeredAt, trouble } }: { live: Live<unknown> }): VNode | null {
  if (trouble === undefined) return answer === undefined ? <p class="empty">Loading…</p> : null;
  if (trouble.kind === 'refused' || trouble.kind === 'token') {
    return (
      <p class="notice" role="alert">
        {trouble.message}
      </p>
    );
  }
  if (answeredAt === undefined) return <p class="old">{`Not known. ${trouble.message}`}</p>;
  return <p class="old">{`Out of date: this is from ${timeOfDay(answeredAt)}.`}</p>;
}

function turnTo(offset: number): void {
  refine({ offset: offset > 0 ? `${offset}` : '' });
}

function Pager(props: { listing: Listing<unknown>; pageRows: number; onTurn?: () => void }): VNode {
  const { listing, pageRows, onTurn } = props;
  const { total, offset, items } = listing;
  const turn = (to: number): void => {
    turnTo(to);
    onTurn?.();
  };
  // A button that is disabled loses the keyboard's focus, so these only say that they are.
  const button = (label: string, to: number, isPossible: boolean): VNode => (
    <button type="button" aria-disabled={!isPossible} onClick={() => isPossible && turn(to)}>
      {label}
    </button>
  );
  return (
    <div class="pager">
      <span class="quiet">{`${count(offset + 1)}–${count(offset + items.length)} of ${count(total)}`}</span>
      {button('Previous', offset - pageRows, offset > 0)}
      {button('Next', offset + pageRows, offset + pageRows < total)}
    </div>
  );
}

export function CallLink({ id, children }: { id: string; children?: ComponentChildren }): VNode {
  return <a href={linkTo('calls', { id })}>{children ?? <code>{id}</code>}</a>;
}

export function TupleFacts({ tuple }: { tuple: TupleView }): VNode {
  const { ageMs, expiresInMs, bytes, preview, withdrawn, replaced } = tuple;
  const age = ageMs === null ? [] : [`${span(ageMs)} old`];
  const facts = [
    ...(withdrawn ? ['withdrawn'] : replaced ? ['replaced'] : []),
    ...age,
    `${span(expiresInMs)} left`,
    size(bytes),
  ];
  return (
    <>
      <div class="quiet">{facts.join(' · ')}</div>
      <Values preview={preview} />
    </>
  );
}

export function Values({ preview }: { preview: string | null }): VNode | null {
  return preview === null ? null : <code class="value">{preview}</code>;
}

/** Such as `Dispatch.assign`, `40 calls of Dispatch.assign` or `3 events`. */
export function describeLoss({ kind, count: tuples, operation }: LossView): string {
  if (tuples === 1 && operation !== '') return operation;
  const noun = tuples === 1 ? kind : kind === 'reply' ? 'replies' : `${kind}s`;
  return `${count(tuples)} ${noun}${operation === '' ? '' : ` of ${operation}`}`;
}

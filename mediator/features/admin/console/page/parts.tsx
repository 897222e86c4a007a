import type { ComponentChildren, VNode } from 'preact';
import type { Listing, TupleView } from '../../../../api-views.js';
import type { Live, Query } from './api.js';
import { count, size, span } from './format.js';
import { linkTo, refine } from './place.js';

export const PAGE_ROWS = 50;

const TONES = new Map([
  ...['online', 'up', 'done', 'running'].map((state) => [state, 'good'] as const),
  ...['waiting', 'unreachable', 'expired'].map((state) => [state, 'warn'] as const),
  ...['down', 'refused', 'dropped'].map((state) => [state, 'bad'] as const),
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
  return <span class={`badge ${TONES.get(state) ?? ''}`}>{state}</span>;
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
  readonly live: Live<Listing<Item>>;
  readonly pageRows?: number;
  readonly filters?: ComponentChildren;
  readonly children: (items: readonly Item[]) => ComponentChildren;
}

/** A list that the mediator searches and pages. */
export function Browser<Item>(props: BrowserProps<Item>): VNode {
  const { title, about, searchBy, whenEmpty, live, query, filters, children, pageRows = PAGE_ROWS } = props;
  const { answer } = live;
  const isNarrowed = Object.keys(query).some((name) => name !== 'sort');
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
        {answer && answer.total > 0 && <Pager listing={answer} pageRows={pageRows} />}
      </div>
      <Refusal live={live} />
      {answer && (
        <div class="card">
          {answer.items.length > 0 ? (
            children(answer.items)
          ) : (
            <p class="empty">{isNarrowed ? 'Nothing matches.' : whenEmpty}</p>
          )}
        </div>
      )}
    </section>
  );
}

export function Refusal({ live: { trouble } }: { live: Live<unknown> }): VNode | null {
  return trouble?.kind === 'refused' ? (
    <p class="notice" role="alert">
      {trouble.message}
    </p>
  ) : null;
}

function Pager({
  listing: { total, offset, items },
  pageRows,
}: {
  listing: Listing<unknown>;
  pageRows: number;
}): VNode {
  // A button that is disabled loses the keyboard's focus, so these only say that they are.
  const button = (label: string, to: number, isPossible: boolean): VNode => (
    <button
      type="button"
      aria-disabled={!isPossible}
      onClick={() => isPossible && refine({ offset: to > 0 ? `${to}` : '' })}
    >
      {label}
    </button>
  );
  const shown = items.length === 0 ? 'None' : `${count(offset + 1)}–${count(offset + items.length)}`;
  return (
    <div class="pager">
      <span class="quiet">{`${shown} of ${count(total)}`}</span>
      {button('Previous', Math.min(offset, total) - pageRows, offset > 0)}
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
      {preview !== null && <code class="value">{preview}</code>}
    </>
  );
}

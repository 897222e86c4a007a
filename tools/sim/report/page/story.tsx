import type { JSX } from 'preact';
import type { ListedCall, Report } from '../data.js';
import { MARKS } from './call-views.js';
import { count, moment, some, span } from './format.js';
import { Link } from './link.js';
import { Sequence } from './sequence.js';

interface StoryProps {
  readonly report: Report;
  readonly call: ListedCall;
  /** Whose way to draw, if the call has that one. */
  readonly receiver: string | null | undefined;
  readonly onReceiver: (receiver: string) => void;
}

export function Story({ report, call, receiver, onReceiver }: StoryProps): JSX.Element | null {
  const { story, sentAtMs, toHandlerMs, tookMs } = call;
  const series = report.series[call.flow];
  if (series === undefined) return null;
  const { method, sender } = series;
  const way = story?.ways.find((one) => one.receiver === receiver) ?? story?.ways[0];
  const receivers = report.audiences[series.audience] ?? [];
  const handler = receivers.length > 1 ? 'The last handler' : 'The handler';
  return (
    <article class="story">
      <h3>
        <span>
          {method} #{call.n}: {sender} → {receivers.length === 1 ? receivers[0] : some(receivers.length, 'receiver')}
        </span>
        {call.marks.map((mark) => (
          <span class={mark === 'crossed' ? 'badge' : 'badge bad'}>{MARKS[mark]}</span>
        ))}
      </h3>
      <p class="muted">
        Made at{' '}
        <Link
          section="timeline"
          place={{ at: `${sentAtMs}`, zoom: '4', find: report.tracks.length > 20 ? sender : '' }}
        >
          {moment(sentAtMs, 3)}
        </Link>
        . {toHandlerMs !== null && `${handler} started after ${span(toHandlerMs)}, and the call took ${span(tookMs)}. `}
        {report.outcomes[call.outcome]}
      </p>
      {call.breaches?.map((text) => (
        <p class="bad">{text}</p>
      ))}
      {story === undefined && (
        <p class="note">
          <span>
            The page has no diagram of this call.{' '}
            {report.live ? 'To draw the calls of its sender, run' : 'To draw it, repeat the run'} with{' '}
            <code>
              {!report.live && `--seed ${report.seed} `}--follow {sender}
            </code>
          </span>
        </p>
      )}
      {story !== undefined && story.receiverCount > 1 && (
        <label class="note">
          <select value={way?.receiver} onChange={(event) => onReceiver(event.currentTarget.value)}>
            {story.ways.map((one) => (
              <option value={one.receiver}>To {one.receiver}</option>
            ))}
          </select>
          The worst served of its {count(story.receiverCount)} receivers
        </label>
      )}
      {story?.hasHops === false && (
        <p class="note">
          {report.live ? 'A live run does not record hops.' : 'No hops of this call were recorded.'} This is only what
          its applications saw.
        </p>
      )}
      {way !== undefined && <Sequence {...{ sender, sentAtMs, way }} domains={report.domains} />}
    </article>
  );
}

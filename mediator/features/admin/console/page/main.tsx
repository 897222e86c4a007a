import { render, type VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { StatusView } from '../../../../api-views.js';
import { token, type Trouble, useLive } from './api.js';
import { Calls } from './calls.js';
import { DeadLetters } from './dead-letters.js';
import { Devices } from './devices.js';
import { span, timeOfDay } from './format.js';
import { Handovers, Losses, Mailboxes, Subscriptions } from './lists.js';
import { Overview } from './overview.js';
import type { ViewProps } from './parts.js';
import { linkTo, usePlace } from './place.js';
import { Services } from './services.js';

interface View {
  readonly name: string;
  readonly title: string;
  readonly Body: (props: ViewProps & { status: StatusView }) => VNode;
}

const VIEWS: readonly [View, ...View[]] = [
  { name: 'overview', title: 'Overview', Body: Overview },
  { name: 'devices', title: 'Devices', Body: Devices },
  { name: 'services', title: 'Services', Body: Services },
  { name: 'handovers', title: 'Handovers', Body: Handovers },
  { name: 'mailboxes', title: 'Mailboxes', Body: Mailboxes },
  { name: 'subscriptions', title: 'Subscriptions', Body: Subscriptions },
  { name: 'dead', title: 'Dead letters', Body: DeadLetters },
  { name: 'losses', title: 'Discarded', Body: Losses },
  { name: 'calls', title: 'Find a call', Body: Calls },
];

/** Starts the console afresh whenever the token changes. */
function App(): VNode {
  const [attempt, setAttempt] = useState(0);
  return <Console key={attempt} restart={() => setAttempt(attempt + 1)} />;
}

function Console({ restart }: { restart: () => void }): VNode {
  const { answer: status, answeredAt, trouble } = useLive('status');
  const { view: name, query } = usePlace();
  const view = VIEWS.find((candidate) => candidate.name === name) ?? VIEWS[0];
  const domain = status?.domain ?? trouble?.domain;
  const title = [status && view.title, domain, 'Esperanto Broker'].filter(Boolean).join(' · ');
  useEffect(() => void (document.title = title), [title]);
  if (trouble?.kind === 'token') return <TokenForm file={trouble.tokenFile} restart={restart} />;
  const lock = (): void => {
    token.forget();
    restart();
  };
  return (
    <>
      <header>
        <div class="masthead">
          <img src="console.svg" alt="" width="26" height="26" />
          <strong>{domain}</strong>
          <span class="quiet">Esperanto Broker {status?.version}</span>
          <Health status={status} trouble={trouble} />
          {token.get() !== null && <button onClick={lock}>Lock</button>}
        </div>
        <nav aria-label="Views">
          {VIEWS.map((each) => (
            <a href={linkTo(each.name)} aria-current={each === view ? 'page' : undefined}>
              {each.title}
            </a>
          ))}
        </nav>
      </header>
      <main class={trouble && 'stale'}>
        {trouble && (
          <p class="notice" role="alert">
            {`${trouble.message} Still trying.`}
            {answeredAt && ` What you see is from ${timeOfDay(answeredAt)} or before.`}
          </p>
        )}
        {status && <view.Body query={query} status={status} />}
      </main>
    </>
  );
}

/** Green only while the mediator answers in time, and is ready. */
function Health({ status, trouble }: { status: StatusView | undefined; trouble: Trouble | undefined }): VNode | null {
  const badge = (tone: string, text: string): VNode => <span class={`badge ${tone}`}>{text.replace('_', ' ')}</span>;
  if (trouble?.readiness !== undefined) return badge('warn', trouble.readiness);
  if (trouble !== undefined)
    return trouble.kind === 'slow' ? badge('warn', 'no answer yet') : badge('bad', 'no contact');
  if (status === undefined) return null;
  const { readiness, uptimeMs } = status;
  if (readiness === 'ready') return badge('good', `up ${span(uptimeMs)}`);
  return badge(readiness === 'draining' ? 'warn' : 'bad', readiness);
}

function TokenForm({ file, restart }: { file: string | undefined; restart: () => void }): VNode {
  const [typed, setTyped] = useState('');
  const submit = (event: Event): void => {
    event.preventDefault();
    token.set(typed.trim());
    restart();
  };
  return (
    <main>
      <form class="card gate" onSubmit={submit}>
        <img src="console.svg" alt="" width="40" height="40" />
        <h1>This mediator asks for its token</h1>
        <p class="quiet">
          {file === undefined ? (
            'It is the value of --admin-token, or what --admin-token-file holds.'
          ) : (
            <>
              It is in <code>{file}</code>, and is new each time the mediator starts.
            </>
          )}{' '}
          Only this tab keeps it.
        </p>
        {token.get() !== null && (
          <p class="notice" role="alert">
            The mediator does not accept that token.
          </p>
        )}
        <label>
          Admin token
          <input
            type="password"
            autocomplete="current-password"
            required
            pattern="\s*[!-~]+\s*"
            title="A token has only ASCII letters, digits and punctuation."
            ref={takeFocus}
            value={typed}
            onInput={({ currentTarget }) => setTyped(currentTarget.value)}
          />
        </label>
        <button class="primary">Open the console</button>
      </form>
    </main>
  );
}

function takeFocus(input: HTMLInputElement | null): void {
  input?.focus();
}

render(<App />, document.body.appendChild(document.createElement('div')));

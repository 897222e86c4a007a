// A unary gRPC call has no room for progress, so it goes beside the call, in both directions.
import { MultiMap } from '../../shared/base/collections.js';
import { invalid } from '../../shared/base/errors.js';
import { AgentService } from '../../shared/protocol/gen/agent_pb.js';
import type { Offer } from './offers.js';
import { type Route, streaming, unary, whenAborted } from './rpc.js';
import { messageOfValue, paramsOf } from './values.js';

interface Watcher {
  /** One that is not the last may be skipped. */
  hear(value: unknown, isLast?: boolean): void;
  end(): void;
}

export class Progress {
  /** The calls that programs have, by id. A device's listeners share an id, but only a peer's request has progress. */
  readonly requests = new Map<string, Offer>();
  readonly #watchers = new MultiMap<string, Watcher>();

  /** Makes a call, whose watchers hear of it until it ends. Without a name nobody listens, and nothing is sent. */
  async watched<Result>(
    name: string | undefined,
    call: (option: { onProgress?: (value: unknown) => void }) => Result | Promise<Result>,
  ): Promise<Result> {
    if (name === undefined) return call({});
    try {
      return await call({ onProgress: (value) => this.#watchers.get(name).forEach((watcher) => watcher.hear(value)) });
    } finally {
      for (const watcher of this.#watchers.get(name)) watcher.end();
    }
  }

  /** The last word of a call that is being watched. */
  conclude(name: string | undefined, value: unknown): void {
    if (name !== undefined) for (const watcher of this.#watchers.get(name)) watcher.hear(value, true);
  }

  routes(): Route[] {
    const { reportProgress, watchProgress } = AgentService.method;
    return [
      unary(reportProgress, async ({ id, value }) => {
        if (value === undefined) throw invalid('The progress has no value. Give one.');
        const params = paramsOf({ value });
        const request = this.requests.get(id);
        request?.started();
        request?.progress(params.value);
      }),
      streaming(watchProgress, async ({ name }, { abandoned }, out) => {
        const ending = new AbortController();
        const watcher = {
          hear: (value: unknown, isLast = false) =>
            (out.isFull && !isLast) || out.write({ value: messageOfValue(value) }),
          end: () => ending.abort(),
        };
        this.#watchers.add(name, watcher);
        out.write({});
        await Promise.race([whenAborted(abandoned), whenAborted(ending.signal)]);
        this.#watchers.delete(name, watcher);
      }),
    ];
  }
}

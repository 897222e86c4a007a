import type { Outage, Span } from '../plan.js';

type OpenSpan = { fromMs: number; toMs: number };

/** What apps did that changes what is owed to them. */
export class AppStates {
  /** The devices whose apps have not returned. */
  readonly running = new Set<string>();
  readonly #away = new Map<string, OpenSpan[]>();
  readonly #open = new Map<string, OpenSpan[]>();

  setAway(device: string, atMs: number, isAway: boolean): void {
    mark(spansIn(this.#away, device), atMs, isAway);
  }

  setOpen(device: string, role: string, atMs: number, isOpen: boolean): void {
    mark(spansIn(this.#open, `${device} ${role}`), atMs, isOpen);
  }

  /** When a peer or subscription could start a handler. The list grows as the run goes on. */
  openTimesOf(device: string, role: string): readonly Span[] {
    return spansIn(this.#open, `${device} ${role}`);
  }

  /** The times that apps took their own devices off the network. */
  absences(): Outage[] {
    return [...this.#away].flatMap(([device, spans]) =>
      spans.map((span): Outage => ({ kind: 'device', device, ...span })),
    );
  }
}

function spansIn(map: Map<string, OpenSpan[]>, key: string): OpenSpan[] {
  const spans = map.get(key) ?? [];
  map.set(key, spans);
  return spans;
}

function mark(spans: OpenSpan[], atMs: number, isOn: boolean): void {
  const last = spans.at(-1);
  if (last?.toMs !== Infinity && isOn) spans.push({ fromMs: atMs, toMs: Infinity });
  else if (last?.toMs === Infinity && !isOn) last.toMs = atMs;
}

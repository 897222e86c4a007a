// Once the fleet has recovered, an operator reads the dead letters and retries the calls among them, twice.
import type { DeadLetterAdmin, DeadLetterView } from '../../mediator/api-views.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { mayHaveLostLetter } from './allowed-losses.js';
import { Dice } from './dice.js';
import { type Made, nameOf } from './history.js';
import type { Hosts } from './hosts.js';
import { isDirect, RECOVERY_MS } from './schedule.js';

const OUTAGE_MS = 300;

export class Retries {
  readonly #hosts: Hosts;
  readonly #dice: Dice;
  /** By the id of each retry that the operator was told had been sent. */
  readonly #sent = new Map<string, Made>();
  #ids: string[] = [];

  constructor(hosts: Hosts) {
    this.#hosts = hosts;
    this.#dice = new Dice(hosts.history.schedule.seed, 'retries');
  }

  /** Gives the first order, and may crash a mediator while it is carried out. Returns false if there is nothing to retry. */
  async begin(): Promise<boolean> {
    const { fleet, history } = this.#hosts;
    const { items } = await fleet.timeline.run(this.#anyDesk().list({ limit: 1_000, values: 'none' }), RECOVERY_MS);
    for (const letter of items) this.#judge(letter);
    const isCall = (made: Made | undefined): boolean => made !== undefined && isDirect(made);
    this.#ids = items.map(({ id }) => id).filter((id) => isCall(history.byId.get(id)));
    if (this.#ids.length === 0) return false;
    void this.#order().catch((error: unknown) => {
      if (!(error instanceof EsperantoError)) throw error;
    });
    const exposed = history.schedule.domains.filter((domain) => !history.schedule.haven.includes(domain));
    await fleet.timeline.advance(this.#dice.scale(1, 400));
    if (exposed.length > 0 && history.faults.some(({ kind }) => kind !== 'rebind') && this.#dice.chance(0.5))
      this.#hosts.suffer({ kind: 'crash', host: this.#dice.pick(exposed), atMs: history.now(), forMs: OUTAGE_MS });
    return true;
  }

  async repeat(): Promise<void> {
    await this.#hosts.fleet.timeline.run(this.#order(), RECOVERY_MS);
  }

  debts(): string[] {
    const dead = new Set(
      [...this.#hosts.mediators.values()].flatMap(({ heldLetters }) =>
        [...heldLetters.all()].map(({ route, seq }) => `${route.stream}.${seq}`),
      ),
    );
    return [...this.#sent]
      .filter(([id, made]) => made.retries.length === 0 && !dead.has(id))
      .map(([, made]) => `the retry of ${nameOf(made)} neither ran nor became a letter`);
  }

  #anyDesk(): DeadLetterAdmin {
    return this.#dice.pick([...this.#hosts.mediators.values()]).deadLetters;
  }

  async #order(): Promise<void> {
    const { history } = this.#hosts;
    history.tell('operator', `retries ${this.#ids.join(', ')}`);
    for (const { id, retryId, outcome } of (await this.#anyDesk().retry({ id: this.#ids })).items) {
      history.tell('operator', `hears of ${id}: ${outcome}`);
      const made = history.byId.get(id);
      if (made !== undefined && retryId !== null) this.#sent.set(retryId, made);
    }
  }

  #judge({ id, cause, mayHaveRun }: DeadLetterView): void {
    const { history } = this.#hosts;
    const made = history.byId.get(id);
    if (made === undefined || mayHaveRun || mayHaveLostLetter(history, made)) return;
    const isTaken = [...history.calls.values()].some(
      ({ style, outcome }) => style === 'take' && outcome?.ok === true && outcome.value === made.n,
    );
    if (made.starts.length > 0 || isTaken)
      history.breach('wrong letter', `${nameOf(made)} ran, and its letter (${cause}) does not say that it may have`);
  }
}

// How the subscribers of the event benchmarks count what they get, and give up.

/** A round in which nothing arrives for this long has lost something. */
const STALL_MS = 30_000;

export function fail(message) {
  console.error(message);
  process.exit(1);
}

export class Deliveries {
  count = 0;
  #onDelivery = () => {};

  add() {
    this.count++;
    this.#onDelivery();
  }

  async reach(owed) {
    let before = this.count;
    const watchdog = setInterval(() => {
      if (this.count === before) fail(`${owed - this.count} deliveries are missing.`);
      before = this.count;
    }, STALL_MS);
    await new Promise((resolve) => {
      this.#onDelivery = () => this.count >= owed && resolve();
      this.#onDelivery();
    });
    clearInterval(watchdog);
  }
}

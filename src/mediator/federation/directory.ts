import { isName } from '../../tuple/address.js';

/** The whole directory has to fit in one frame. */
export const MOST_MEMBERS = 1_024;
const LONGEST_ADDRESS_BYTES = 300;

export interface Member {
  domain: string;
  address: string;
}

/** What one mediator says of another. */
export interface Rumour extends Member {
  /** The teller has a link to it now. */
  linked: boolean;
}

export function isMember({ domain, address }: Member): boolean {
  return isName(domain) && address !== '' && Buffer.byteLength(address) <= LONGEST_ADDRESS_BYTES;
}

/** Where every other domain's mediator was last known to be. */
export class Directory {
  readonly #ownDomain: string;
  readonly #addresses = new Map<string, string>();
  #domains: readonly string[] | undefined;

  constructor(ownDomain: string, members: readonly Member[]) {
    this.#ownDomain = ownDomain;
    for (const member of members) this.set(member);
  }

  get domains(): readonly string[] {
    return (this.#domains ??= [...this.#addresses.keys()]);
  }

  get members(): Member[] {
    return Array.from(this.#addresses, ([domain, address]) => ({ domain, address }));
  }

  addressOf(domain: string): string | undefined {
    return this.#addresses.get(domain);
  }

  hasRoomFor(domain: string): boolean {
    return this.#addresses.size < MOST_MEMBERS || this.#addresses.has(domain);
  }

  /** Returns whether that was news. */
  set({ domain, address }: Member): boolean {
    if (domain === this.#ownDomain || this.#addresses.get(domain) === address) return false;
    if (!isMember({ domain, address }) || !this.hasRoomFor(domain)) return false;
    this.#addresses.set(domain, address);
    this.#domains = undefined;
    return true;
  }
}

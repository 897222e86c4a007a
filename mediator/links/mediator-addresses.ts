import { isName } from '../../shared/protocol/address.js';

/** The whole list has to fit in one frame. */
export const MOST_MEMBERS = 1_024;
const LONGEST_ADDRESS_BYTES = 300;
const MOST_ALTERNATES = 8;
/** For all of one domain's alternates together. */
const ALTERNATES_BYTES = 560;

/** What is passed on about a mediator. */
export interface Whereabouts {
  readonly domain: string;
  readonly address: string;
  readonly noMesh?: boolean;
  /** The addresses of its standbys. */
  readonly alternates?: readonly string[];
}

export interface Member extends Whereabouts {
  /** The address from `join` at which it answered. */
  readonly joinedAt?: string;
  readonly wasLinked?: boolean;
}

/** What one mediator says of another. */
export interface MemberNews {
  domain: string;
  address: string;
  noMesh: boolean;
  alternates: string[];
  /** The teller has a link to it now. */
  linked: boolean;
}

export function isMember({ domain, address }: Whereabouts): boolean {
  return isName(domain) && isAddress(address);
}

function isAddress(address: string): boolean {
  return address !== '' && Buffer.byteLength(address) <= LONGEST_ADDRESS_BYTES;
}

/** As many as the limits allow, the first ones first. */
export function fitAlternates(addresses: readonly string[]): string[] {
  let bytes = 0;
  return [...new Set(addresses.filter(isAddress))]
    .slice(0, MOST_ALTERNATES)
    .filter((address) => (bytes += Buffer.byteLength(address)) <= ALTERNATES_BYTES);
}

/** Where every other domain's mediator was last known to be. */
export class MediatorAddresses {
  readonly #admits: (domain: string) => boolean;
  readonly #members = new Map<string, Required<Member>>();
  #domains: readonly string[] | undefined;

  constructor(members: readonly Member[], admits: (domain: string) => boolean) {
    this.#admits = admits;
    for (const member of members) this.set(member);
  }

  get domains(): readonly string[] {
    return (this.#domains ??= [...this.#members.keys()]);
  }

  get members(): Required<Member>[] {
    return [...this.#members.values()];
  }

  get(domain: string): Required<Member> | undefined {
    return this.#members.get(domain);
  }

  hasRoomFor(domain: string): boolean {
    return this.#members.size < MOST_MEMBERS || this.#members.has(domain);
  }

  /** Leaves as they were the fields that are not given. Returns whether there is news for other mediators. */
  set(member: Member): boolean {
    const { domain, address } = member;
    if (!isMember(member) || !this.hasRoomFor(domain) || !this.#admits(domain)) return false;
    const known = this.#members.get(domain);
    const noMesh = member.noMesh ?? known?.noMesh ?? false;
    const alternates = fitAlternates(member.alternates ?? known?.alternates ?? []);
    const joinedAt = member.joinedAt ?? known?.joinedAt ?? '';
    const wasLinked = member.wasLinked ?? known?.wasLinked ?? false;
    this.#members.set(domain, { domain, address, noMesh, alternates, joinedAt, wasLinked });
    if (known === undefined) this.#domains = undefined;
    return known?.address !== address || known.noMesh !== noMesh || known.alternates.join() !== alternates.join();
  }

  delete(domain: string): void {
    this.#members.delete(domain);
    this.#domains = undefined;
  }
}

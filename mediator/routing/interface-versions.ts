import type { ServedPeer } from '../../shared/protocol/gen/pdu_pb.js';

/** Of one device. A version beyond these is not compared. */
const MOST_VERSIONS = 64;
const OUTLINE = /^[\w-]{4,16384}$/;
/** Versions are compared in pairs. */
const MOST_OF_ONE_INTERFACE = 256;

interface Version {
  readonly digests: ReadonlySet<string>;
  devices: number;
  isOutdated: boolean;
}

/** The versions that a device has served, once it also serves these peers. The same list if there is nothing new. */
export function withVersionsOf(known: string[], peers: readonly ServedPeer[]): string[] {
  const served = peers
    .filter(({ outline }) => OUTLINE.test(outline))
    .map(({ interfaces, outline }) => `${interfaces[0]} ${outline}`);
  const all = [...new Set([...known, ...served])].slice(0, MOST_VERSIONS);
  return all.length > known.length ? all : known;
}

/** Which versions of each interface the known devices serve. One is older than another that has all of it, and more. */
export class InterfaceVersions {
  /** By interface, and then by the version as `Presence.versions` has it. */
  readonly #byInterface = new Map<string, Map<string, Version>>();

  /** Returns whether a version that was known has become outdated by this, or has ceased to be. */
  replace(before: readonly string[], now: readonly string[]): boolean {
    const changes = [
      ...now.map((version) => this.#count(version, 1)),
      ...before.map((version) => this.#count(version, -1)),
    ];
    return changes.includes(true);
  }

  /** The names of their interfaces. */
  outdatedAmong(versions: readonly string[]): string[] {
    const outdated = versions.filter((version) => this.#byInterface.get(nameIn(version))?.get(version)?.isOutdated);
    return [...new Set(outdated.map(nameIn))];
  }

  #count(text: string, step: 1 | -1): boolean {
    const name = nameIn(text);
    const versions = this.#byInterface.get(name) ?? new Map<string, Version>();
    const known = versions.get(text);
    if (known !== undefined && (known.devices += step) > 0) return false;
    if (known !== undefined) versions.delete(text);
    else if (step < 0 || versions.size >= MOST_OF_ONE_INTERFACE) return false;
    else
      versions.set(text, {
        digests: new Set(text.slice(name.length + 1).match(/.{4}/g)),
        devices: 1,
        isOutdated: false,
      });
    if (versions.size > 0) this.#byInterface.set(name, versions);
    else this.#byInterface.delete(name);
    let hasChanged = false;
    for (const [key, version] of versions) {
      const isOutdated = [...versions.values()].some((other) => isOlder(version, other));
      hasChanged ||= key !== text && isOutdated !== version.isOutdated;
      version.isOutdated = isOutdated;
    }
    return hasChanged;
  }
}

function isOlder({ digests }: Version, other: Version): boolean {
  return digests.size < other.digests.size && [...digests].every((digest) => other.digests.has(digest));
}

function nameIn(version: string): string {
  return version.slice(0, version.lastIndexOf(' '));
}

import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { Outcome, Withdrawal } from '../../shared/protocol/gen/pdu_pb.js';
import { LatestRecordSchema } from '../../shared/protocol/gen/records_pb.js';
import type { Upstream } from '../../shared/protocol/hop.js';
import type { StoredRecord } from '../../shared/protocol/record-journal.js';
import {
  compareVersions,
  nearestOwnSeq,
  REPLACED,
  standInFor,
  type Version,
  versionOf,
} from '../../shared/protocol/replacing.js';
import { readNote, Tuple } from '../../shared/protocol/tuple.js';
import type { Entry, Lane, QueueContext } from './lane.js';
import { type Place, StandIns } from './stand-ins.js';

export const LATEST_TABLE = 'latest';

export interface LatestCommons extends QueueContext {
  /** How many places all mailboxes remember. */
  readonly remembered: { count: number };
}

interface MailboxParts {
  readonly name: string;
  laneFor(key: string): Lane;
  /** Tells the observer. */
  noteReplaced(tuple: Tuple): void;
}

interface Latest extends Place {
  readonly version: Version;
}

/**
 * Lets only the newest tuple of each slot wait in a mailbox. An older event simply goes. An older call becomes a
 * stand-in, since its successors name it, and stand-ins that follow each other become one.
 */
export class LatestValues {
  readonly #commons: LatestCommons;
  readonly #mailbox: MailboxParts;
  readonly #bySlot = new Map<string, Latest>();
  /** The slots whose latest has no row yet, and so no record. */
  readonly #unrecorded = new Set<string>();
  readonly #recorded = new Set<string>();
  readonly #standIns: StandIns;

  constructor(commons: LatestCommons, mailbox: MailboxParts) {
    this.#commons = commons;
    this.#mailbox = mailbox;
    this.#standIns = new StandIns(commons.remembered);
  }

  get isEmpty(): boolean {
    return this.#bySlot.size === 0 && this.#standIns.isEmpty;
  }

  restore({ value }: StoredRecord): void {
    const { time } = this.#commons.journal;
    const record = fromBinary(LatestRecordSchema, value);
    const [standIn, expiresAtMs] = [new Tuple(record.standIn), time.fromStoreTime(record.expiresAt)];
    const version = versionOf(
      standIn,
      expiresAtMs,
      record.ageUnknown || time.isAgeUnknown(expiresAtMs - standIn.leaseMs),
    );
    this.#set(standIn.route.slot, { standIn, rank: record.rank, expiresAtMs, version });
    this.#recorded.add(standIn.route.slot);
  }

  /** Whether a tuple of that slot waits, whose room a newer one would free. */
  has(slot: string): boolean {
    return this.#bySlot.has(slot);
  }

  isStandIn(streamKey: string, seq: number): boolean {
    return this.#standIns.find(streamKey, seq) !== undefined;
  }

  /** Whether a newer tuple is safe here. */
  isReplaced(tuple: Tuple, expiresAtMs: number, note: Uint8Array): boolean {
    const { slot } = tuple.route;
    return !tuple.isWithdrawn && !this.#unrecorded.has(slot) && this.#compare(tuple, expiresAtMs, note) === 'older';
  }

  /** Puts a tuple that has a slot in its lane, and takes out what it replaces. */
  add(lane: Lane, come: Tuple, expiresAtMs: number, note: Uint8Array, upstream: Upstream): void {
    if (!come.route.isOrdered && !come.isWithdrawn && this.#compare(come, expiresAtMs, note) === 'older')
      return this.#passOver(come, upstream);
    const tuple = this.#coveringAsMuch(this.isReplaced(come, expiresAtMs, note) ? standInFor(come) : come);
    const { route, id } = tuple;
    if (tuple.isWithdrawn && this.#bySlot.get(route.slot)?.standIn.id === id) this.#delete(route.slot);
    lane.add(tuple, expiresAtMs, note, upstream);
    const entry = lane.entries.of(tuple);
    if (entry?.tuple !== tuple || expiresAtMs <= this.#commons.clock.now()) return;
    if (!tuple.isWithdrawn) return this.#takeSlot(entry, tuple);
    if (tuple.withdrawal !== Withdrawal.REPLACED) return this.#standIns.delete(route.streamKey, tuple.seq);
    const place = { standIn: tuple.detach(), rank: entry.rank, expiresAtMs };
    const { joined, covered } = entry.isOut ? { joined: place, covered: [] } : this.#standIns.join(place);
    if (this.#hasRoom) this.#standIns.add(joined);
    if (covered.length > 0) lane.replaceByStandIn(joined, covered, entry.row !== 'none');
  }

  /** The tuple has left the mailbox. */
  left({ id, route, seq, expiresAtMs }: Entry): void {
    // No receiver knows of an event that expired here, so only this can stop a resent copy of one that it replaced.
    if (route.isEvent && expiresAtMs <= this.#commons.clock.now()) return;
    if (this.#bySlot.get(route.slot)?.standIn.id === id) this.#delete(route.slot);
    this.#standIns.delete(route.streamKey, seq);
  }

  /** A record goes into the commit that has its tuple's row, so a healthy call costs no disk write. */
  persist(): void {
    for (const slot of this.#unrecorded) {
      const standIn = this.#bySlot.get(slot)?.standIn;
      if (standIn !== undefined && this.#laneOf(standIn).entries.of(standIn)?.row === 'none') continue;
      this.#unrecorded.delete(slot);
      this.#recorded.add(slot);
      this.#record(slot);
    }
  }

  expire(nowMs: number): void {
    for (const [slot, { expiresAtMs }] of this.#bySlot) if (expiresAtMs <= nowMs) this.#delete(slot);
    this.#standIns.expire(nowMs);
  }

  get #hasRoom(): boolean {
    return this.#commons.remembered.count < this.#commons.limits.replaceKeys;
  }

  #compare(tuple: Tuple, expiresAtMs: number, note: Uint8Array): ReturnType<typeof compareVersions> {
    const known = this.#bySlot.get(tuple.route.slot);
    if (known === undefined) return 'doubtful';
    const version = versionOf(tuple, expiresAtMs, readNote(note).ageUnknown);
    return compareVersions(version, known.version, this.#commons.clock.now());
  }

  /** A further copy of a tuple that has a stand-in here must not name again what that stand-in has covered. */
  #coveringAsMuch(tuple: Tuple): Tuple {
    const known = this.#standIns.find(tuple.route.streamKey, tuple.seq);
    if (known === undefined || tuple.withdrawal === Withdrawal.SIGNAL) return tuple;
    if (known.revision >= tuple.revision) return known;
    return nearestOwnSeq(known.after) < nearestOwnSeq(tuple.after) ? known.with({ revision: tuple.revision }) : tuple;
  }

  #takeSlot(entry: Entry, tuple: Tuple): void {
    const { rank, expiresAtMs, note } = entry;
    const { slot } = tuple.route;
    const [earlier, order] = [this.#bySlot.get(slot), this.#compare(tuple, expiresAtMs, note)];
    if (earlier === undefined ? !this.#hasRoom : order === 'older') return;
    const standIn = standInFor(tuple);
    if (earlier?.standIn.id === tuple.id && earlier.standIn.revision >= standIn.revision) return;
    this.#set(slot, { standIn, rank, expiresAtMs, version: versionOf(tuple, expiresAtMs, readNote(note).ageUnknown) });
    this.#unrecorded.add(slot);
    if (earlier !== undefined && order === 'newer' && earlier.expiresAtMs > this.#commons.clock.now())
      this.#replace(earlier, entry);
  }

  #replace(older: Place, newer: Entry): void {
    const lane = this.#laneOf(older.standIn);
    const entry = lane.entries.of(older.standIn);
    // The next place is as well able to replace it. Should it come back, that is done when it is sent again.
    if (entry?.isOut === true) return;
    // Someone has been told that it is stored, so it goes in the very commit that stores the newer one.
    const hasRow = entry?.row !== 'none';
    if (hasRow) newer.lane.storeInPlaceOfAnother(newer);
    this.#count(older.standIn);
    if (!older.standIn.route.isOrdered) return lane.replaceByNothing(older.standIn.id);
    const { joined, covered } = this.#standIns.join(older);
    if (this.#hasRoom) this.#standIns.add(joined);
    lane.replaceByStandIn(joined, covered, hasRow);
  }

  /**
   * An event that comes behind a newer one never waits here: an earlier copy may have gone for that one, and what came
   * after it been sent on. Someone may have been told that it is stored, so its receipt waits until the newer one is safe.
   */
  #passOver(older: Tuple, upstream: Upstream): void {
    const { slot } = older.route;
    const standIn = this.#unrecorded.has(slot) ? this.#bySlot.get(slot)?.standIn : undefined;
    const newer = standIn && this.#laneOf(standIn).entries.of(standIn);
    const answer = (): void => upstream.answer(Outcome.PASSED, REPLACED);
    this.#count(older);
    if (newer === undefined || newer.isStored) return answer();
    newer.addUpstream({ answer });
    newer.lane.storeInPlaceOfAnother(newer);
  }

  #count(tuple: Tuple): void {
    this.#commons.counts.replaced++;
    this.#mailbox.noteReplaced(tuple);
  }

  #laneOf({ route }: Tuple): Lane {
    return this.#mailbox.laneFor(route.laneKey);
  }

  #set(slot: string, latest: Latest): void {
    if (!this.#bySlot.has(slot)) this.#commons.remembered.count++;
    this.#bySlot.set(slot, latest);
  }

  #delete(slot: string): void {
    if (this.#bySlot.delete(slot)) this.#commons.remembered.count--;
    this.#unrecorded.delete(slot);
    if (this.#recorded.delete(slot)) this.#record(slot);
  }

  #record(slot: string): void {
    const { journal } = this.#commons;
    const latest = this.#bySlot.get(slot);
    journal.record(LATEST_TABLE, `${this.#mailbox.name} ${slot}`, () => {
      if (latest === undefined) return undefined;
      const { standIn, rank, expiresAtMs, version } = latest;
      const [expiresAt, ageUnknown] = [journal.time.toStoreTime(expiresAtMs), version.isAgeUnknown];
      const record = create(LatestRecordSchema, { standIn: standIn.bytes, rank, expiresAt, ageUnknown });
      return toBinary(LatestRecordSchema, record);
    });
  }
}

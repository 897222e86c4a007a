/** Opaque bytes under a key in a named table. */
export interface RecordChange {
  readonly table: string;
  readonly key: string;
  /** Undefined deletes the record. */
  readonly value: Uint8Array | undefined;
}

export interface StoredRecord {
  readonly key: string;
  readonly value: Uint8Array;
}

/**
 * A device's durable memory. Failures are `EsperantoError`s: `resource_exhausted` for a full disk, `data_loss` for
 * damage, else `unavailable`.
 */
export interface RecordStore {
  /** Applied whole or not at all. Resolves once it would survive a power cut. */
  commit(records: readonly RecordChange[]): Promise<void>;
  /** A whole table, in order of key. */
  records(table: string): Promise<readonly StoredRecord[]>;
  close(): Promise<void>;
}

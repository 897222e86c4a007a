// What sending and receiving files needs of a platform. Every failure is an `EsperantoError`: `not_found` for what is
// not there, `resource_exhausted` for a full disk.

export interface Sources {
  openSource(file: string | Blob): Promise<Source>;
}

export interface Disk extends Sources {
  /** Creates the directory if need be. */
  openFolder(directory: string): Promise<Folder>;
}

/** Bytes to send. */
export interface Source {
  /** Opens it again, whatever the working directory is by then. Empty for a Blob. */
  readonly path: string;
  /** Empty if it has none. */
  readonly name: string;
  readonly size: number;
  /** Differs once the source has been written to. */
  readonly stamp: string;
  /** Fills `into`. Returns false if the source has changed since it was opened. */
  read(offset: number, into: Uint8Array): Promise<boolean>;
  close(): Promise<void>;
}

export interface Extent {
  readonly offset: number;
  readonly bytes: Uint8Array;
}

/** A directory for finished files, with working files that are kept apart from those. Changes are durable when they resolve. */
export interface Folder {
  freeBytes(): Promise<number>;
  /** The names of the working files. */
  list(): Promise<string[]>;
  /** Returns how many bytes there were, which is 0 for a file that does not exist. */
  read(name: string, offset: number, into: Uint8Array): Promise<number>;
  write(name: string, extents: readonly Extent[]): Promise<void>;
  /** A crash leaves the old contents or the new, and perhaps a working file whose name starts with this one's. */
  replace(name: string, bytes: Uint8Array): Promise<void>;
  remove(name: string): Promise<void>;
  /** Makes a working file appear in the directory, whole. Returns its path, or nothing if another file has that name. */
  publish(name: string, as: string): Promise<string | undefined>;
}

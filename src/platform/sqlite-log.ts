// Reads a write-ahead log as https://sqlite.org/fileformat2.html#the_write_ahead_log lays it out.
import { closeSync, openSync, readSync } from 'node:fs';

const HEADER = { bytes: 32, pageBytesAt: 8, saltAt: 16, sumAt: 24 } as const;
const FRAME = { bytes: 24, commitAt: 4, saltAt: 8, sumAt: 16 } as const;
const BIG_ENDIAN_MAGIC = 0x377f0683;

type Sum = readonly [number, number];

/**
 * SQLite takes the first bad frame for a torn tail, and drops all that follows without a word. But a commit is synced
 * before the next begins, so a bad frame with two commits behind it was once whole, and acknowledged.
 */
export function isLogDamaged(path: string): boolean {
  const file = openSync(path, 'r');
  try {
    const header = Buffer.alloc(HEADER.bytes);
    if (readSync(file, header) < header.length || header.every((byte) => byte === 0)) return false;
    const isLittleEndian = header.readUInt32BE(0) !== BIG_ENDIAN_MAGIC;
    const frame = Buffer.alloc(FRAME.bytes);
    let sum = extend([0, 0], header.subarray(0, HEADER.sumAt), isLittleEndian);
    // A header that was torn as it was first written has nothing behind it.
    if (!isSumAt(header, HEADER.sumAt, sum)) return readSync(file, frame) > 0 && frame.some((byte) => byte !== 0);

    const salt = header.subarray(HEADER.saltAt, HEADER.sumAt);
    const page = Buffer.alloc(header.readUInt32BE(HEADER.pageBytesAt));
    let [isBroken, hasCommitSinceBreak] = [false, false];
    while (readSync(file, frame) === frame.length && readSync(file, page) === page.length) {
      // Frames with another salt are left over from before the last checkpoint.
      const isCurrent = salt.equals(frame.subarray(FRAME.saltAt, FRAME.sumAt));
      sum = extend(extend(sum, frame.subarray(0, FRAME.saltAt), isLittleEndian), page, isLittleEndian);
      const isWhole = isCurrent && isSumAt(frame, FRAME.sumAt, sum);
      const isCommit = isCurrent && frame.readUInt32BE(FRAME.commitAt) !== 0;
      if (hasCommitSinceBreak && isCommit && isWhole) return true;
      isBroken ||= !isWhole;
      hasCommitSinceBreak ||= isBroken && isCommit;
      sum = [frame.readUInt32BE(FRAME.sumAt), frame.readUInt32BE(FRAME.sumAt + 4)];
    }
    return false;
  } finally {
    closeSync(file);
  }
}

function extend([first, second]: Sum, bytes: Buffer, isLittleEndian: boolean): Sum {
  const words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  for (let at = 0; at < bytes.length; at += 8) {
    first = (first + words.getUint32(at, isLittleEndian) + second) >>> 0;
    second = (second + words.getUint32(at + 4, isLittleEndian) + first) >>> 0;
  }
  return [first, second];
}

function isSumAt(bytes: Buffer, at: number, [first, second]: Sum): boolean {
  return bytes.readUInt32BE(at) === first && bytes.readUInt32BE(at + 4) === second;
}

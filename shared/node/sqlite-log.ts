// Reads a write-ahead log as https://sqlite.org/fileformat2.html#the_write_ahead_log lays it out.
import { closeSync, openSync, readSync } from 'node:fs';

const HEADER = { bytes: 32, pageBytesAt: 8, saltAt: 16, sumAt: 24 } as const;
const FRAME = { bytes: 24, commitAt: 4, saltAt: 8, sumAt: 16 } as const;
const BIG_ENDIAN_MAGIC = 0x377f0683;

type Sum = readonly [number, number];

interface Frame {
  readonly isWhole: boolean;
  readonly isCommit: boolean;
  readonly isOneBitOff: boolean;
}

/**
 * SQLite takes the first bad frame for a torn tail, and drops all that follows without a word. But a commit is synced
 * before the next begins, so a bad frame with two commits behind it was once whole, and acknowledged. So was one in the
 * last commit that is wrong by a single bit, since a tear takes whole sectors.
 */
export function isLogDamaged(path: string): boolean {
  const file = openSync(path, 'r');
  try {
    const header = Buffer.alloc(HEADER.bytes);
    if (readSync(file, header) < header.length) return false;
    const isLittleEndian = header.readUInt32BE(0) !== BIG_ENDIAN_MAGIC;
    const sum = extend([0, 0], header.subarray(0, HEADER.sumAt), isLittleEndian);
    const isHeaderWhole = !isBlank(header) && isSame(sum, sumAt(header, HEADER.sumAt));
    // A header is synced before its first frame is written, so one that was torn has nothing behind it.
    return isHeaderWhole ? hasDamage(framesOf(file, header, isLittleEndian)) : !isRestBlank(file);
  } finally {
    closeSync(file);
  }
}

function hasDamage(frames: Iterable<Frame>): boolean {
  let firstBad: Frame | undefined;
  let last: Frame | undefined;
  let hasCommitSinceBad = false;
  for (last of frames) {
    const { isWhole, isCommit } = last;
    if (isCommit && (firstBad?.isOneBitOff === true || (hasCommitSinceBad && isWhole))) return true;
    if (!isWhole) firstBad ??= last;
    hasCommitSinceBad ||= firstBad !== undefined && isCommit;
  }
  // Where the last frame overwrote an older one, a tear can leave sectors of that, which may differ by one bit.
  return last === firstBad && firstBad?.isOneBitOff === true;
}

function* framesOf(file: number, header: Buffer, isLittleEndian: boolean): Generator<Frame> {
  const salt = header.readBigUInt64BE(HEADER.saltAt);
  const [frame, page] = [Buffer.alloc(FRAME.bytes), Buffer.alloc(header.readUInt32BE(HEADER.pageBytesAt))];
  let previous = sumAt(header, HEADER.sumAt);
  while (readSync(file, frame) === frame.length && readSync(file, page) === page.length) {
    const found = extend(extend(previous, frame.subarray(0, FRAME.saltAt), isLittleEndian), page, isLittleEndian);
    const stated = sumAt(frame, FRAME.sumAt);
    // Frames with another salt are left over from before the last checkpoint.
    const saltError = frame.readBigUInt64BE(FRAME.saltAt) ^ salt;
    const [isCurrent, isSumRight] = [saltError === 0n, isSame(found, stated)];
    yield {
      isWhole: isCurrent && isSumRight,
      isCommit: isCurrent && frame.readUInt32BE(FRAME.commitAt) !== 0,
      isOneBitOff: isSumRight
        ? !isCurrent && (saltError & (saltError - 1n)) === 0n
        : isCurrent && differByOneBit(found, stated, FRAME.saltAt + page.length),
    };
    previous = stated;
  }
}

/** Whether one changed bit, in the stated sum or in the bytes summed, explains the difference. The sum is linear. */
function differByOneBit(found: Sum, stated: Sum, bytes: number): boolean {
  let [first, second] = [(found[0] - stated[0]) >>> 0, (found[1] - stated[1]) >>> 0];
  if (second === 0 && isOneBit(first)) return true;
  // Undoes `extend` a pair of words at a time. A change to a pair's first word enters both halves; to its second, one.
  for (let at = bytes; at > 0; at -= 8) {
    if ((first === second || first === 0) && isOneBit(second)) return true;
    second = (second - first) >>> 0;
    first = (first - second) >>> 0;
  }
  return false;
}

/** Whether setting or clearing one bit changes a word by this much. */
function isOneBit(change: number): boolean {
  return change !== 0 && ((change & (change - 1)) === 0 || (-change & (-change - 1)) === 0);
}

function isRestBlank(file: number): boolean {
  const piece = Buffer.alloc(64 * 1024);
  while (readSync(file, piece) > 0) if (!isBlank(piece)) return false;
  return true;
}

function isBlank(bytes: Buffer): boolean {
  return bytes.every((byte) => byte === 0);
}

function extend([first, second]: Sum, bytes: Buffer, isLittleEndian: boolean): Sum {
  const words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  for (let at = 0; at < bytes.length; at += 8) {
    first = (first + words.getUint32(at, isLittleEndian) + second) >>> 0;
    second = (second + words.getUint32(at + 4, isLittleEndian) + first) >>> 0;
  }
  return [first, second];
}

function sumAt(bytes: Buffer, at: number): Sum {
  return [bytes.readUInt32BE(at), bytes.readUInt32BE(at + 4)];
}

function isSame(one: Sum, other: Sum): boolean {
  return one[0] === other[0] && one[1] === other[1];
}

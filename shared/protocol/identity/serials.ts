// A certificate's dates do not tell its age: those in files are valid from 1970, for any length of time. So its serial
// starts with a mark and the time of issue. Those of release 0.1.0 are all random, and start with 4 to 7.
const MARK = '10';
const TIME_DIGITS = 12;
export const SERIAL_RANDOM_BYTES = 9;

/** It is positive and has no leading zero, so every program prints it alike. */
export function serialOf(issuedAtMs: number, randomHex: string): string {
  return MARK + issuedAtMs.toString(16).padStart(TIME_DIGITS, '0') + randomHex;
}

/** 0 if the serial does not say, which makes it older than all that do. */
export function issueTimeOf(serial: string): number {
  return (serial.startsWith(MARK) && Number.parseInt(serial.slice(MARK.length, MARK.length + TIME_DIGITS), 16)) || 0;
}

/** The first, unless the second was issued later. */
export function newerOf(serial: string, other: string): string {
  return issueTimeOf(other) > issueTimeOf(serial) ? other : serial;
}

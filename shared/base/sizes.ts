const UNIT_BYTES = new Map([
  ['', 1],
  ['b', 1],
  ['kb', 1_000],
  ['kib', 1_024],
  ['mb', 1_000_000],
  ['mib', 1_048_576],
  ['gb', 1_000_000_000],
  ['gib', 1_073_741_824],
]);
const BIT_UNITS = ['', 'k', 'm', 'g'];
const NUMBER = String.raw`(\d+(?:\.\d+)?|\.\d+)`;

/** Reads `200B`, `4KiB` or `1.5MB`, in any case. NaN for anything else. */
export function bytesIn(text: string): number {
  const [, amount, unit = ''] = new RegExp(`^${NUMBER}\\s*([a-z]*)$`).exec(text.toLowerCase()) ?? [];
  // "1.000" may be one byte or a thousand.
  if (amount?.includes('.') && UNIT_BYTES.get(unit) === 1) return NaN;
  return Math.round(Number(amount) * (UNIT_BYTES.get(unit) ?? NaN));
}

/** Reads `256kbit/s`, `256kbps` or `32kB/s`. The `/s` may be left out. NaN for anything else. */
export function bytesPerSecondIn(text: string): number {
  const [, amount, prefix] = new RegExp(`^${NUMBER}\\s*([kmg]?)(?:bit|bit/s|bps)$`, 'i').exec(text) ?? [];
  // By custom "kBps" is bytes and "kb" is bits, and either is as likely a slip of the pen.
  if (/Bps$|b(\/s)?$/.test(text)) return NaN;
  if (prefix === undefined) return bytesIn(text.replace(/\/s$/, ''));
  return Math.round((Number(amount) * 1_000 ** BIT_UNITS.indexOf(prefix.toLowerCase())) / 8);
}

/** Reads `5%` or `0.05`. NaN for anything else. */
export function shareIn(text: string): number {
  const [, amount, percent] = new RegExp(`^${NUMBER}\\s*(%?)$`).exec(text) ?? [];
  return Number(amount) / (percent === '%' ? 100 : 1);
}

/** To three digits, and in powers of a thousand, as tariffs are. */
export function formatTraffic(bytes: number): string {
  const rounded = Number(bytes.toPrecision(3));
  const power = Math.min(3, Math.max(0, Math.floor(Math.log10(rounded) / 3)));
  return `${rounded / 1_000 ** power} ${['B', 'kB', 'MB', 'GB'][power]}`;
}

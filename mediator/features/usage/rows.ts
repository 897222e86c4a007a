import { fromBinary } from '@bufbuild/protobuf';
import { compareText } from '../../../shared/base/text.js';
import { homeOf } from '../../../shared/protocol/address.js';
import { UsageRecordSchema } from '../../../shared/protocol/gen/usage_pb.js';
import type { StoredRecord } from '../../store/store.js';
import { ROLES, Side } from './account.js';
import type { UsageRow } from './export.js';
import type { Period } from './usage-tables.js';

/** Adds up a period's sheets, in order of device. */
export function rowsOf({ start, end }: Period, domain: string, records: readonly StoredRecord[]): UsageRow[] {
  const byDevice = new Map<string, { producer: Side; consumer: Side }>();
  for (const { key, value } of records.toSorted((a, b) => compareText(a.key, b.key))) {
    const record = fromBinary(UsageRecordSchema, value);
    const sums = byDevice.get(key) ?? { producer: new Side(), consumer: new Side() };
    byDevice.set(key, sums);
    for (const role of ROLES) {
      for (const total of ['tuples', 'bytes', 'matches', 'storedTupleMs', 'storedByteMs'] as const)
        sums[role][total] += record[role]?.[total] ?? 0;
    }
  }
  const period = { start: new Date(start).toISOString(), end: new Date(end).toISOString() };
  return [...byDevice].flatMap(([device, sums]) =>
    ROLES.filter((role) => !sums[role].isBlank).map((role) => {
      const { tuples, bytes, matches, storedTupleMs, storedByteMs } = sums[role];
      const stored = { tupleSeconds: Math.round(storedTupleMs) / 1000, byteSeconds: Math.round(storedByteMs) / 1000 };
      return { ...period, device, home: homeOf(device), domain, role, tuples, bytes, matches, ...stored };
    }),
  );
}

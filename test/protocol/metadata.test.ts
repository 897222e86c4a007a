import { fromBinary, toBinary } from '@bufbuild/protobuf';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MetadataSchema } from '../../shared/protocol/gen/pdu_pb.js';
import { decodeMetadata, encodeMetadata } from '../../shared/protocol/metadata.js';

test('metadata coded by hand is what idl/pdu.proto describes, in both directions', () => {
  const agree = (metadata) => {
    const generated = fromBinary(MetadataSchema, encodeMetadata(metadata));
    expect([generated.entries, decodeMetadata(toBinary(MetadataSchema, generated))]).toEqual([metadata, metadata]);
  };
  const entries = fc.dictionary(fc.stringMatching(/^k[\w.-]*$/), fc.string({ unit: 'grapheme', maxLength: 80 }));
  fc.assert(fc.property(entries, agree), { seed: 1, numRuns: 50 });
});

test('damaged metadata reads as less, and never throws', () => {
  const bytes = encodeMetadata({ tenant: 'acme', zone: 'A' });
  for (let at = 0; at < bytes.length; at++) {
    for (const damaged of [bytes.subarray(0, at), bytes.with(at, 0xff)])
      expect(decodeMetadata(damaged)).not.toEqual({ tenant: 'acme', zone: 'A' });
  }
});

// What devices and mediators agree on about services. idl/pdu.proto has the protocol.

/** A member ends an engagement by answering this seq. A dispatcher asks it to with any higher one. */
export const LAST_WORD_SEQ = 2 ** 39;

export const LONGEST_AFFINITY = 256;

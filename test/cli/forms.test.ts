import fc from 'fast-check';
import { expect, test } from 'vitest';
import { printable } from '../../tools/cli/terminal.js';
import { paramsFromJson, toJson } from '../../shared/protocol/json/json-form.js';
import { parseJson } from '../../shared/protocol/json/json-text.js';
import { readTuples } from '../../tools/cli/xml/read-tuples.js';
import { tupleXml, XML_HEAD, XML_TAIL } from '../../tools/cli/xml/write-tuples.js';
import { encodeBody } from '../../shared/protocol/values/codec.js';
import { readTypedParams, typed, writeParams } from '../../shared/protocol/values/params.js';

const AWKWARD = [
  ' ',
  '\0',
  '\r',
  '\r\n',
  '\n',
  '\t',
  '&amp;',
  '&#10;',
  '<',
  ']]>',
  '</tuple>',
  '<!DOCTYPE',
  '007',
  '$',
  '$long',
].concat([
  '__proto__',
  'toString',
  '\ufeff',
  '\uffff',
  '\x1b[2J',
  '\x85',
  '\xa0',
  '\u2028',
  '\u202e',
  '😀',
  '"',
  '\\',
  '$&',
]);
const text = fc.oneof(
  fc.string({ unit: fc.constantFrom(...AWKWARD), maxLength: 3 }),
  fc.string({ unit: 'binary', maxLength: 5 }),
);
const as = (type, values) => values.map((value) => typed(type, value));
const scalar = fc.oneof(
  text,
  text,
  fc.constantFrom(null, true, false, NaN, -0, Infinity, -Infinity, 2 ** 53, 2 ** 64, 1.2345678901234568e20, 5e-324),
  fc.double(),
  fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n }),
  fc.uint8Array({ maxLength: 5 }),
  as('unsigned long long', fc.bigInt({ min: 0n, max: 2n ** 64n - 1n })),
  as('float', fc.float()),
  as('octet', fc.nat(255)),
  as('short', fc.integer({ min: -32768, max: 32767 })),
  as('unsigned short', fc.nat(65535)),
  as('long', fc.integer()),
  as('unsigned long', fc.integer({ min: 0, max: 2 ** 32 - 1 })),
  as(
    'char',
    fc.nat(255).map((code) => String.fromCharCode(code)),
  ),
  as('enum', text),
  as('fixed', fc.constantFrom('0', '-0.50', '007.10', `${'9'.repeat(31)}.${'9'.repeat(31)}`)),
);
const few = (item) => fc.array(item, { maxLength: 3 });
const { struct } = fc.letrec((tie) => ({
  struct: few(fc.tuple(text, tie('value'))).map((entries) => Object.fromEntries(entries)),
  value: fc.oneof(
    { maxDepth: 3 },
    { arbitrary: scalar, weight: 4 },
    few(tie('value')),
    tie('struct'),
    few(fc.tuple(tie('value'), tie('value'))).map((pairs) => new Map(pairs)),
  ),
}));

const bodyOf = (params) => Buffer.from(encodeBody((writer) => writeParams(writer, params)));
const fromXml = (xml: string | Buffer) => [...readTuples(Buffer.from(xml), 'in.xml')];
const asXml = (params, metadata = {}) =>
  XML_HEAD + tupleXml({ from: 'a@b', to: 'space:b', params, metadata, leaseMs: 5 }) + XML_TAIL;
const FORMS = [
  ['JSON', (params) => printable(JSON.stringify(toJson(params))), (json) => paramsFromJson(parseJson(json))],
  ['XML', asXml, (xml) => fromXml(xml)[0].params],
];

test.each(FORMS)('%s gives back the very bytes of any tuple, and holds no control character', (_, write, read) => {
  const property = fc.property(struct, (params) => {
    const body = bodyOf(params);
    const written = write(readTypedParams(body));
    expect(written).not.toMatch(/(?!\n)[\p{Cc}\u202e]/u);
    expect(bodyOf(read(written)).toString('hex')).toBe(body.toString('hex'));
  });
  fc.assert(property, { seed: 8, numRuns: 300 });
});

test('XML gives back any metadata', () => {
  const property = fc.property(text, text, (constructor, note) => {
    expect(fromXml(asXml({}, { constructor, note }))[0].metadata).toEqual({ constructor, note });
  });
  fc.assert(property, { seed: 8, numRuns: 100 });
});

test.each(FORMS)('%s holds the deepest value that can travel', (_, write, read) => {
  let deep: unknown = typed('long', 1);
  for (let depth = 0; depth < 100; depth++) deep = new Map([[depth, deep]]);
  expect(bodyOf(read(write({ deep })))).toEqual(bodyOf({ deep }));
});

test.each(
  [
    ['{"n": 9007199254740993}', 'n would lose digits as a double. Write {"$long long": "9007199254740993"}'],
    ['{"n": 1e999}', 'a number that a double can hold'],
    ['{"a": [{"$lnog": 3}]}', /a\[0\] has the unknown tag .* Did you mean "\$long"\?$/],
    ['{"n": {"$octet": 256}}', 'from 0 to 255'],
    ['{"n": {"$bytes": "A!A="}}', 'must be base64'],
    ['{"n": {"$map": [[1, 2], [1, 3]]}}', 'the same key twice'],
    ['{"n": {"$formal": "long"}}', 'only for a whole parameter of a template'],
    ['{"n": 1, "n": 2}', 'column 10: "n" is given twice'],
    ['{"n": NaN}', 'write NaN as {"$double": "NaN"}'],
    ['{n: 1}', 'give @FILE'],
    ['{"n": 1} {"n": 2}', 'end of file expected'],
    ['[1]', 'must be a JSON object'],
    [' ', 'there is nothing in it'],
    ['['.repeat(50_000), 'nested more than 100 deep'],
  ].map(([json, message]) => ({ json, message })),
)('JSON is refused with $message', ({ json, message }) => {
  expect(() => paramsFromJson(parseJson(json))).toThrow(message);
});

const BY_HAND = `<?xml version="1.0"?>
<!-- as in the paper; this <tuple> and <!DOCTYPE are only words -->
<tuple>
  <sender> </sender>
  <receiver> space:north </receiver>
  <parameters>
    <parameter><name> größe </name><type> unsigned  long </type><value> 7.0 </value></parameter>
    <parameter><type>string</type><name>note</name><value> a&#x26;<![CDATA[</tuple>&amp;]]></value></parameter>
  </parameters>
  <timeToExpiration> 5m </timeToExpiration>
</tuple>`;

test.each([
  ['as it is', Buffer.from(BY_HAND)],
  ['with a BOM and CRLF', Buffer.from(`\ufeff${BY_HAND.replaceAll('\n', '\r\n')}`)],
  ['in UTF-16', Buffer.from(`\ufeff${BY_HAND}`, 'utf16le')],
  ['in the encoding that it declares', Buffer.from(BY_HAND.replace('?>', ' encoding="ISO-8859-15"?>'), 'latin1')],
  ['after a blank line', Buffer.from(`\n${BY_HAND}`)],
])("the paper's descriptor is read %s", (_, bytes) => {
  const params = { größe: typed('unsigned long', 7), note: ' a&</tuple>&amp;' };
  expect(fromXml(bytes)).toEqual([
    { to: 'space:north', params, metadata: {}, leaseMs: 300_000, line: expect.any(Number) },
  ]);
});

test.each([
  ['<tuples', '<!DOCTYPE t [<!ENTITY e "x">]><tuples', 'in.xml:2: A DOCTYPE'],
  ['>job<', '>&nbsp;<', 'in.xml:3: The entity "&nbsp;"'],
  ['</tuples>', '', 'cut short'],
  [/.*/s, '', 'in.xml is empty'],
  ['version="1">', 'version="2">', 'version "2" of the format'],
  ['>string<', '>strnig<', 'kind has the unknown type "strnig". Did you mean "string"?'],
  ['>string<', '>long<', 'kind is "job", but must be a whole number'],
  [/receiver/g, 'reciever', 'Did you mean "receiver"?'],
  [/tuple>/g, 'tupel>', 'Did you mean "tuple"?'],
  ['<value>job</value>', '', 'kind has no <value>'],
  [/<parameter>.*/, '$&$&', 'kind is given twice'],
  ['<value>acme</value>', '', 'needs both a <key> and a <value>'],
  [/<entry>.*/, '$&$&', 'gives "tenant" twice'],
  ['>5<', '>31d<', 'at most 30d'],
  ['</tuples>', '<tuple/></tuples>', 'is empty'],
])('XML with %s changed to %s is refused', (good, bad, message) => {
  expect(() => fromXml(asXml({ kind: 'job' }, { tenant: 'acme' }).replace(good, bad))).toThrow(message);
});

import { expect, test } from 'vitest';
import { compileXPath, documentOf, fromJson, fromXml, xpath } from '../../tools/documents/index.js';
import { parseFilter } from '../../shared/match/language/filter.js';
import { readParams, writeParams } from '../../shared/protocol/values/params.js';
import { encodeBody } from '../../shared/protocol/values/codec.js';

const sent = (attributes) => readParams(encodeBody((writer) => writeParams(writer, attributes)));
const passes = (filter, attributes) => parseFilter(filter).test(sent(attributes));
const matches = (text, attributes, options?) => passes(compileXPath(text, options), attributes);

const ORDER = `<order id="7" zip="01234"><total> 12.50 </total>
  <item sku="a"><qty>1</qty></item><item sku="b"><qty>5</qty></item></order>`;

test('the conditions of a predicate, and the steps after it, hold of one element among hundreds', () => {
  const items = '<item sku="a"><qty>1</qty></item><item sku="b"><qty>5</qty></item>'.repeat(200);
  const order = fromXml(`<order>${items}<item sku="c"><qty>3</qty></item></order>`);
  const wanted = ['[@sku="a" and qty>2]', '[@sku="a"]/qty[.>2]', '[@sku="c" and qty>2]', '/@sku != "a"'];
  expect(wanted.map((rest) => parseFilter(compileXPath(`/order/item${rest}`)).test(order))).toEqual([
    false,
    false,
    true,
    true,
  ]);
});

test('a hand-written filter uses the flattened names', () => {
  const filter = `order.id == 7 && order.id:text == "7" && order.zip == "01234" && order.total > 12
    && order.item.sku == "a" && order.item:count == 2 && order.item.qty:max == 5 && order.item.qty:min == 1`;
  expect(passes(filter, fromXml(ORDER))).toBe(true);
});

test.each([
  ['<a>x<![CDATA[ <&amp;> ]]>y</a>', '/a[text() = "x <&amp;> y" and count(text()) = 1]'],
  ["<a>one <b>two</b> three<?pi it's?>!</a>", '/a[. = "one two three!" and text()[2] = " three"]'],
  ['<a>\r\n x\r\n</a>', '/a[. != "x" and normalize-space() = "x" and . = "\n x\n"]'],
  ['<a><b/><b>5.</b><b>Infinity</b></a>', '/a[not(b = 0) and b = 5 and not(b > 5)]'],
  ['<a xmlns="urn:n" k="1"><b xmlns=""/></a>', '/a/b and /n:a[@k and not(@n:k) and not(n:b)]'],
  [
    '<constructor __proto__="1"><toString/><prototype /></constructor>',
    '/constructor[@__proto__ = 1][toString][prototype]',
  ],
  ['<?xml version="1.0"?><!-- <!DOCTYPE a> --><größe><and>1</and></größe>\n', '/größe[and and and = 1]'],
])('the XML %j matches %j', (xml, text) => {
  expect(matches(text, fromXml(xml), { namespaces: { n: 'urn:n' } })).toBe(true);
});

test.each([
  ['{"o": {"item": [{"s": "a", "q": 1}, {"s": "b", "q": 5}]}}', '/o[item[s="b" and q>2] and not(item[s="a" and q>2])]'],
  ['{"grid": [[1, 2], [3]], "none": [], "nil": null}', '/grid[2]/item = 3 and not(/none) and not(/nil)'],
  ['[{"on": false}, 7]', '/item[1]/on = "false" and /item[2] = 7'],
  ['{"n": 1e3, "s": "1e3"}', '/n = 1000 and /n = "1e3" and /n > 999 and not(/s > 0)'],
  ['{"id": 9007199254740993}', '/id = "9007199254740993" and not(/id = "9007199254740992")'],
  ['{"$ref": 1, "": 2, "a b": {"__proto__": "\\ud800"}, "document:tree1": 4}', '/*[local-name() = "a b"]/__proto__'],
])('the JSON %s matches %s', (json, text) => expect(matches(text, fromJson(json))).toBe(true));

test('JSON keeps its types for hand-written filters, and odd keys cannot pose as other attributes', () => {
  const event = fromJson('{"id": 9007199254740993, "on": true, "s": "7", "$ref": 1, "s:count": 9}');
  expect(sent(event)).toMatchObject({
    id: 9007199254740993n,
    on: true,
    s: '7',
    '%24ref': 1,
    's%3Acount': 9,
    's:count': 1,
  });
});

test('bad JSON is refused with its place', () => {
  expect(() => fromJson('{"n": NaN}')).toThrow(':1:7: Bad JSON: write NaN as null or as a string.');
  expect(() => fromJson('{"n": 1, "n": 2}')).toThrow('"n" is given twice');
});

test('an event that is no document matches no XPath', () => {
  expect([matches('not(/order)', { order: 1 }), matches('not(/order)', fromJson({}))]).toEqual([false, true]);
});

test('a value stays a value', () => {
  for (const sku of [`a" or "1" = "1`, `'"\\ \n) || true || (`, `${'x'.repeat(47)}😀`]) {
    const filter = xpath`/item[sku = ${sku} and qty > ${-1}]`;
    expect([sku, 'a'].map((each) => passes(filter, fromJson({ item: { sku: each, qty: 0 } })))).toEqual([true, false]);
  }
  expect(matches('/on = $on', fromJson({ on: false }), { variables: { on: false } })).toBe(true);
  expect(() => xpath`/a[b = "${'x'}"]`).toThrow('column 9: a placeholder is inside a quoted string');
  expect(() => xpath`/a/${'b'}`).toThrow('column 4: expected a name but found a value');
  expect(() => xpath`/a[b = ${undefined}]`).toThrow('this variable is undefined');
});

test.each([
  ['//item', 'column 1: the descendant axis (//) is not supported'],
  ['/a//b', 'column 3: the descendant axis (//)'],
  ['/a/descendant::b', 'column 4: the descendant axis'],
  ['/a/following-sibling::b', 'column 4: the following-sibling axis'],
  ['/a/..', 'column 4: the parent axis (..)'],
  ['/a | /b', 'column 4: the union operator (|)'],
  ['/a[sum(b) > 1]', 'column 4: the function sum()'],
  ['/a[b * 2 > 1]', 'column 6: arithmetic (*)'],
  ['/a/comment()', 'column 4: the node test comment()'],
  ['/a[b > c]', 'column 6: a comparison of two paths'],
  ['/a[b = true()]', 'column 6: a comparison with true()'],
  ['/a[/b]', 'column 4: an absolute path in a predicate'],
  ['/a[b][2]', 'column 7: a position here'],
  ['(/a)[1]', 'column 5: a filter expression'],
  ['/a[contains(b/c, "x")]', 'column 4: contains() of anything but one plain step'],
  ['/p:a', 'column 2: the prefix "p" is not bound'],
  ['/a[b == 1]', 'column 6: expected "]" but found "==". Use = to compare.'],
  ['/a[\n b = "x]', 'line 2, column 6: this string never ends'],
  ['', 'column 1: expected a name but found the end'],
  ['('.repeat(40), 'nests more than 32 deep'],
  ['/a'.repeat(70), 'nests more than 64 deep'],
])('the XPath %j is refused', (text, message) => expect(() => compileXPath(text)).toThrow(message));

test.each([
  ['an external entity', '<!DOCTYPE a [<!ENTITY e SYSTEM "other.xml">]><a>&e;</a>', 'A DOCTYPE and its entities'],
  ['nested entities', '\n<!DOCTYPE a [<!ENTITY e "x"><!ENTITY f "&e;&e;">]><a>&f;</a>', ':2: A DOCTYPE'],
  ['an unknown entity', '<a k="&nbsp;"/>', 'The entity "&nbsp;"'],
  ['a missing end', '<a><b>', 'cut short'],
  ['two roots', '<a/><a/>', 'more than one thing at its top'],
  ['text after the root', '<a/>more', 'more than one thing at its top'],
  ['an unbound prefix', '<p:a/>', 'is not declared'],
  ['too many levels', `${'<a>'.repeat(41)}${'</a>'.repeat(41)}`, 'more than 40 deep'],
  ['too many paths', `<a>${Array.from({ length: 1900 }, (_, n) => `<b${n}/>`).join('')}</a>`, '1900 different paths'],
  ['too many bytes', 'x'.repeat(2 ** 21 + 1), 'more than 2097152 bytes'],
])('XML with %s is refused', (_, xml, message) => expect(() => fromXml(xml)).toThrow(message));

test('the deepest document can be sent and matched, and one with too many nodes or too much text is refused', () => {
  const deep = (inner) => `${'<a>'.repeat(40)}${inner}${'</a>'.repeat(40)}`;
  expect(matches(`${'/a'.repeat(40)}/text() = 1`, fromXml(deep('1')))).toBe(true);
  expect(() => fromXml(deep('x'.repeat(320_000)))).toThrow('characters once flattened');
  expect(() => fromJson(Array(25_001).fill(1))).toThrow('more than 50000 elements');
});

test.each([
  ['UTF-8 with a BOM', Buffer.from('\ufeff<a>é\r\n</a>')],
  ['UTF-16', Buffer.from('\ufeff<?xml version="1.0" encoding="UTF-16"?><a>é\r\n</a>', 'utf16le')],
  ['a declared encoding', Buffer.from('<?xml version="1.0" encoding="macintosh"?><a>\x8e\r\n</a>', 'latin1')],
])('a file in %s is matched as text and comes back byte for byte', (_, bytes) => {
  const attributes = sent(fromXml(bytes));
  expect(matches('/a = "é\n"', attributes)).toBe(true);
  expect(documentOf({ attributes })).toEqual({ format: 'xml', bytes, text: expect.stringContaining('<a>é\n</a>') });
});

const declaring = (encoding: string, text: string) => `<?xml version="1.0" encoding="${encoding}"?><a>${text}</a>`;

test.each([
  ['Windows-1252', Buffer.from(declaring('windows-1252', '\x80 \x96'), 'latin1'), '€ –'],
  ['Windows-1252 that would pass for UTF-8', Buffer.from(declaring('windows-1252', '\xc3\xa9'), 'latin1'), 'Ã©'],
  ['Shift_JIS', Buffer.from(declaring('Shift_JIS', '\x93\xfa'), 'latin1'), '日'],
  ['UTF-8 whose BOM outranks its declaration', Buffer.from(`\ufeff${declaring('ISO-8859-1', 'é')}`), 'é'],
  ['a string, whatever it declares', declaring('ISO-8859-1', 'é'), 'é'],
])('publisher and subscriber read the same text from %s', (_, document, text) => {
  const attributes = sent(fromXml(document));
  expect(matches(`/a = "${text}"`, attributes)).toBe(true);
  expect(documentOf({ attributes }).text).toContain(`<a>${text}</a>`);
});

test.each([
  ['no declaration', '<a>\xe9</a>'],
  ['a declaration of ASCII', declaring('US-ASCII', '\xe9')],
  ['an unknown encoding', declaring('EBCDIC-CP-US', 'a')],
  ['a byte that its encoding lacks', declaring('Shift_JIS', '\x93')],
])('XML that is not UTF-8 and has %s is refused', (_, xml) => {
  expect(() => fromXml(Buffer.from(xml, 'latin1'))).toThrow('Save it as UTF-8');
});

test('an XPath given as a filter is told where it belongs', () => {
  expect(() => parseFilter('/order/item')).toThrow('--xpath');
});

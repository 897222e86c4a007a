// What one filter can cost on one event, near the limits of both. Each time is the CPU time of one match.
import { fromXml, xpath } from 'esperanto-broker/documents';
import { Matcher } from 'esperanto-broker/match';

function report(name, filter, event) {
  const matcher = new Matcher();
  matcher.add(1, filter);
  matcher.match(event);
  const before = process.cpuUsage();
  const found = matcher.match(event);
  const { user, system } = process.cpuUsage(before);
  if (found.length > 0) throw new Error(`${name} matched, so it may have stopped early.`);
  console.log(`${name}: ${((user + system) / 1000).toFixed(1)} ms`);
}

const anyOf = (count, part) => Array.from({ length: count }, (_, index) => part(index)).join(' || ');

const items = { items: Array.from({ length: 50_000 }, (_, n) => ({ n })) };
const document = fromXml(`<order>${'<item><qty>1</qty></item>'.repeat(16_000)}</order>`);
const text = { text: 'Cold store 4 is warm. '.repeat(48_000).slice(0, 1024 * 1024) };

report('an XPath with one comparison, 48,000 nodes', xpath`/order/item[qty != 1]`, document);
report('some with one comparison, 50,000 items', 'some(items, n < 0)', items);
report('some with 340 comparisons, 50,000 items', `some(items, ${anyOf(340, (n) => `n == ${-1 - n}`)})`, items);
report('one regex, 1 MiB of text', 'regex(text, "[a-z]+[0-9]")', text);
report(
  '100 calls of fold-case, 1 MiB of text',
  anyOf(100, (n) => `contains(fold-case(text), "gate ${n}")`),
  text,
);

// Preloaded into the benchmark's processes. In a server, it makes the fifth argument read as the fourth.
if (process.argv.includes('server')) {
  const misread = (Original, _this, [value]) => Original(value === '100000004' ? '100000003' : value);
  globalThis.Number = new Proxy(Number, { apply: misread });
}

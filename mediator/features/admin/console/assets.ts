import { readFile } from 'node:fs/promises';
import { packagePath } from '../../../../shared/node/files.js';
import type { Answer, Route, RouteTable } from '../route.js';

/** Trusted Types with no policy make the browser refuse any string that is assigned as markup. */
const POLICY = [
  "default-src 'none'",
  ...['script', 'style', 'img', 'connect'].map((kind) => `${kind}-src 'self'`),
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

export const CONSOLE_ROUTES: RouteTable = {
  'GET /': asset('console.html', 'text/html'),
  'GET /console.js': asset('console.js', 'text/javascript'),
  'GET /console.css': asset('console.css', 'text/css'),
  'GET /console.svg': asset('console.svg', 'image/svg+xml'),
};

/** These files say nothing of the fleet, and the page must load before it can ask for the token. */
function asset(name: string, type: string): Route {
  const answer: Answer = async () => ({
    status: 200,
    headers: { 'content-security-policy': POLICY, 'referrer-policy': 'no-referrer' },
    type: `${type}; charset=utf-8`,
    content: await readFile(packagePath(`dist/bundle/${name}`)),
  });
  return { answer, anonymous: answer };
}

export const LONGEST_CONSOLE_URL = 1_024;

/** The URL in the form that a link can take a place from, or undefined if no console can be there. */
export function readConsoleUrl(text: unknown): string | undefined {
  if (typeof text !== 'string' || text.length > LONGEST_CONSOLE_URL || !URL.canParse(text)) return undefined;
  const { protocol, username, password, search, origin, pathname } = new URL(text);
  if (!/^https?:$/.test(protocol) || username + password + search !== '') return undefined;
  return origin + pathname.replace(/\/?$/, '/');
}

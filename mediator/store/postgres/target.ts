import { invalid } from '../../../shared/base/errors.js';

const EXAMPLE = 'Write it like postgres://USER@HOST:5432/DATABASE';
const LONGEST_URL = 8_192;
const PARTS = /^postgres(?:ql)?:\/\/(?:([^/?#]*)@)?([^/?#@]*)(\/[^?#@]*)?(?:\?([^#@]*))?$/i;
const HOST_AND_PORT = /^(?:\[[\da-f:.]+\]|[\w.%-]*)(?::(\d{1,5}))?$/i;

/** Where a PostgreSQL store is. Printing or logging one shows no password. */
export class PostgresTarget {
  /** The URL without its password and its parameters. */
  readonly label: string;
  readonly #url: string;

  /** No error quotes the text, which may hold a password anywhere. */
  constructor(text: unknown) {
    const url = typeof text === 'string' && text.length <= LONGEST_URL ? text.trim() : '';
    if (!looksLikePostgres(url))
      throw invalid(`store is not a PostgreSQL URL. ${EXAMPLE}. For SQLite, use --data DIR.`);
    const [isWhole, login = '', server = '', database = '', query] = PARTS.exec(url) ?? [];
    if (isWhole !== undefined && server.includes(',')) {
      throw invalid('store names several hosts. Give one name or address that always leads to the primary.');
    }
    const [isServer, port = '1'] = HOST_AND_PORT.exec(server) ?? [];
    if (isWhole === undefined || isServer === undefined || Number(port) < 1 || Number(port) > 65_535) {
      throw invalid(
        `store is not a well-formed URL. ${EXAMPLE}. In a password or a parameter, write / ? # @ as %2F %3F %23 %40, ` +
          'or give the password in PGPASSWORD.',
      );
    }
    const [user] = login.split(':', 1);
    const parameters = new URLSearchParams(query);
    const place = ['host', 'port'].flatMap((name) => parameters.getAll(name).map((value) => `${name}=${value}`));
    this.label = `postgres://${user ? `${user}@` : ''}${server}${database}${place.length > 0 ? '?' : ''}${place.join('&')}`;
    this.#url = url;
  }

  reveal(): string {
    return this.#url;
  }
}

export function looksLikePostgres(text: string): boolean {
  return /^\s*postgres(?:ql)?:\/\//i.test(text);
}

// Wherever the path of a credentials file is taken, so is its text. An error names a path, and must never name the text.

/** The last case is the whole file in base64, as a Kubernetes manifest has it. It is refused, and is as secret. */
const LOOKS_LIKE_TEXT =
  /[\r\n].|-----(?:BEGIN|END)\s|^\s*Esperanto (?:credentials|certificate),|^\s*[A-Za-z\d+/]{512,}={0,2}\s*$/;

export function isCredentialsText(source: string): boolean {
  return LOOKS_LIKE_TEXT.test(source);
}

/** What errors and logs call a source of credentials. */
export function nameOfCredentials(source: string): string {
  return isCredentialsText(source) ? 'the given text' : source;
}

import { CommanderError } from 'commander';
import { EsperantoError, messageOf, systemCodeOf, withoutPrivateKeys } from '../../shared/base/errors.js';

const EXIT_FAILED = 1;
const EXIT_BAD_INPUT = 2;

/** The codes that mean the command line, or a file that it names, must change before a retry can work. */
const BAD_INPUT_CODES: ReadonlySet<string> = new Set(['invalid_argument', 'not_found', 'out_of_range']);

/** Messages quote users' text, whose line breaks, terminal escapes and private keys must not reach the screen. */
export function oneLine(text: string): string {
  return withoutPrivateKeys(text)
    .replace(/\p{Cc}+/gu, ' ')
    .trim();
}

/** Tells the user why a command failed, and returns the exit code. */
export function reportFailure(thrown: unknown, stderr: NodeJS.WritableStream = process.stderr): number {
  // Commander has printed its own message, or the help or version that was asked for.
  if (thrown instanceof CommanderError) return thrown.exitCode === 0 ? 0 : EXIT_BAD_INPUT;

  const isExpected = thrown instanceof EsperantoError || systemCodeOf(thrown) !== undefined;
  // Anything else is our own bug, and whoever reports it needs the stack.
  const stack = !isExpected && thrown instanceof Error ? thrown.stack : undefined;
  stderr.write(`error: ${stack ?? oneLine(messageOf(thrown))}\n`);
  return thrown instanceof EsperantoError && BAD_INPUT_CODES.has(thrown.code) ? EXIT_BAD_INPUT : EXIT_FAILED;
}

/**
 * A reader that has seen enough, as in `esperanto … | head`, is no failure. The command runs on to its end, so that
 * its exit code still tells the truth and a mediator outlives whatever was reading its log.
 */
export function watchOutput(): void {
  process.stdout.on('error', (error) => {
    if (systemCodeOf(error) !== 'EPIPE') process.exitCode = reportFailure(error);
  });
  // There is nowhere left to report a failure of stderr.
  process.stderr.on('error', () => {});
}

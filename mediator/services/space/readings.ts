import { fromBinary } from '@bufbuild/protobuf';
import { MalformedError } from '../../../shared/base/bytes.js';
import { Kind, SpaceRequestSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Candidate } from '../../../shared/protocol/templates/candidate.js';
import { decodePattern, type Pattern } from '../../../shared/protocol/templates/template.js';
import type { Tuple } from '../../../shared/protocol/tuple.js';
import { type Evaluator, type Finding, type Job, perform } from '../matching/evaluator.js';

/** What it costs at most to reduce a value to its key, by estimate. */
const BYTE_NS = 60;

/** Reads the tuples and templates that come to a space. The evaluator reads the large ones, one after another. */
export class Readings {
  readonly #evaluator: Evaluator;
  readonly #findings = new WeakMap<Tuple, Finding>();
  #last: Promise<void> = Promise.resolve();

  constructor(evaluator: Evaluator) {
    this.#evaluator = evaluator;
  }

  /** Calls back once the tuple can be used with no delay. */
  whenRead(tuple: Tuple, callback: () => void): void {
    const job = tuple.bodyLength * BYTE_NS > this.#evaluator.sliceNs ? jobFor(tuple) : undefined;
    if (job === undefined) return callback();
    this.#last = this.#last.then(async () => {
      this.#findings.set(tuple, await this.#evaluator.run(job));
      callback();
    });
  }

  /** Throws `MalformedError` if its body does not parse. */
  candidateOf(tuple: Tuple): Candidate {
    const finding = this.#findings.get(tuple) ?? perform({ kind: 'tuple', bytes: tuple.body });
    this.#findings.set(tuple, finding);
    const { parameters, flaw } = finding;
    if (parameters === undefined) throw new MalformedError(flaw);
    return { to: tuple.route.to, from: tuple.route.from, parameters };
  }

  /** Throws likewise. `bytes` are the template in the request. */
  patternOf(request: Tuple, bytes: Uint8Array): Pattern {
    const { pattern, flaw } = this.#findings.get(request) ?? {};
    if (flaw !== undefined) throw new MalformedError(flaw);
    return pattern ?? decodePattern(bytes);
  }
}

/** Undefined for a request that does not parse, which is refused in its turn. */
function jobFor({ route, body }: Tuple): Job | undefined {
  if (route.kind === Kind.ONEWAY) return { kind: 'tuple', bytes: body };
  try {
    return { kind: 'template', bytes: fromBinary(SpaceRequestSchema, body).pattern };
  } catch {
    return undefined;
  }
}

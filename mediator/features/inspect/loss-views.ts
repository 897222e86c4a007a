import { EVENT_LANE, REPLY_LANE } from '../../../shared/protocol/tuple.js';
import type { Listing, Loss, LossView, PageQuery } from '../../api-views.js';
import { type Burst, type Detail, undetailed } from './bursts.js';
import { IdPattern } from './call-pattern.js';
import { pageOf, searchFor } from './listing.js';
import { readStreamKey } from './tuple-views.js';
import { addressOf, explainFate } from './wording.js';

interface Row extends Detail {
  readonly burst: Burst<Loss>;
  readonly count: number;
}

/** A row for each call that has details, and one for the rest of each burst. */
export function listLosses(
  bursts: Iterable<Burst<Loss>>,
  query: PageQuery,
  domains: readonly string[],
): Listing<LossView> {
  const [matches, wanted] = [searchFor(query.search), IdPattern.parse(query.search)];
  const rows: Row[] = [];
  for (const burst of bursts) {
    const { details, count, wallMs, seqs } = burst;
    const { sender, stream } = readStreamKey(burst.streamKey);
    const isForAll = matches(sender, addressOf(burst), burst.operation, burst.fate, causeOf(burst), stream);
    const wantedSeq = wanted?.hasStream(stream) === true ? wanted.seq : undefined;
    for (const detail of details)
      if (isForAll || detail.seq === wantedSeq || matches(detail.preview ?? ''))
        rows.push({ ...detail, burst, count: 1 });
    if (count === details.length) continue;
    const rest = undetailed(burst);
    const seq = wantedSeq !== undefined && rest.has(wantedSeq) ? wantedSeq : undefined;
    if (isForAll || seq !== undefined) {
      const latest = rest.runs > 0 ? rest.highest : seqs.highest;
      rows.push({ seq: seq ?? latest, wallMs, preview: null, burst, count: count - details.length });
    }
  }
  rows.reverse().sort((a, b) => b.wallMs - a.wallMs);
  return pageOf(rows, query, ({ burst, seq, wallMs, preview, count }) => {
    const { number, fate, operation, progress, lane } = burst;
    const { sender, stream } = readStreamKey(burst.streamKey);
    return {
      number,
      at: new Date(wallMs).toISOString(),
      fate,
      kind: lane === EVENT_LANE ? 'event' : lane === REPLY_LANE ? 'reply' : operation === '' ? 'tuple' : 'call',
      count,
      id: `${stream}.${seq}`,
      from: sender,
      to: addressOf(burst),
      operation,
      preview,
      cause: causeOf(burst),
      progress,
      ...explainFate(burst, domains),
    };
  });
}

function causeOf({ fate, cause, remark }: Burst): string {
  return fate === 'expired' ? cause : (remark?.code ?? 'resource_exhausted');
}

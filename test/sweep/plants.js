// Bugs for the sweep to catch. Each replaces a piece of source text, which must occur exactly once in its file.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/**
 * @typedef {{ file: string, find: string, put: string }} Edit
 * @type {Record<string, Edit | Edit[]>}
 */
export const PLANTS = {
  'a replaced event that comes again is let in until the newer one is stored': {
    file: 'mediator/queues/latest-values.ts',
    find: "this.#compare(come, expiresAtMs, note) === 'older'",
    put: 'this.isReplaced(come, expiresAtMs, note)',
  },
  'overload: a sender is slowed down for good': {
    file: 'mediator/sessions/pacing.ts',
    find: 'tuples >= WINDOW_TUPLES ? UNPACED :',
    put: 'tuples >= WINDOW_TUPLES ? this.pace :',
  },
  'overload: tuples are shed without a word': {
    file: 'mediator/sessions/arrival-queue.ts',
    find: 'owner.shed?.(waiting.item);',
    put: ';',
  },
  'overload: a call from a link finds no room, and its mediator is not told': {
    file: 'mediator/sessions/link-arrivals.ts',
    find: 'arrival.answer(Outcome.BUSY)',
    put: 'void arrival',
  },
  'overload: what vouches for the events of a link passes those that wait': {
    file: 'mediator/sessions/link-arrivals.ts',
    find: 'events === undefined || events.size === 0',
    put: 'true',
  },
  'overload: a tuple passes those that wait': {
    file: 'mediator/sessions/arrival-queue.ts',
    find: 'this.#flowsInLine === 0 && nowMs - this.#turnBeganAtMs',
    put: 'nowMs - this.#turnBeganAtMs',
  },
  'overload: a flood is served to its end before the next device': {
    file: 'mediator/sessions/arrival-queue.ts',
    find: 'flow.spentMs < (QUANTUM_MS[flow.level] ?? 0)',
    put: 'true',
  },
  'later events pass one that waits for the evaluator': {
    file: 'mediator/sessions/held-events.ts',
    find: "this.#state === 'flowing' && ",
    put: '',
  },
  'an event is published before its costly filters are decided': {
    file: 'mediator/services/events/event-service.ts',
    find: 'if (judgement.isOpen) return true;',
    put: '',
  },
  'a catch-up with retained calls ends with its first slice': {
    file: 'mediator/services/events/retained-catch-up.ts',
    find: '    }\n    this.#ready.add(topic);',
    put: '    }',
  },
  'one sender fills a mailbox for all': {
    file: 'mediator/queues/fair-share.ts',
    find: 'return held < limit + SHARED_RESERVE - load;',
    put: 'return false;',
  },
  'a receiver starts a purged call that comes from elsewhere': {
    file: 'device/core/inbox.ts',
    find: 'this.intake.order.isPurged(delivery.tuple)',
    put: 'false',
  },
  'handlers go on before the end of a last attempt is on record': {
    file: 'device/core/suspects.ts',
    find: 'attempts(attempts, isRetraction)',
    put: 'attempts(attempts, false)',
  },
  'acknowledging before the commit': {
    file: 'mediator/queues/lane.ts',
    find: 'this.backlog.put(entry);',
    put: '(this.backlog.put(entry), entry.answer(Outcome.STORED));',
  },
  'keeping transfers open after the route changed': {
    file: 'mediator/queues/lane.ts',
    find: 'this.recallFrom(0);\n    this.#detach();',
    put: 'this.#detach();',
  },
  'no deduplication of calls': {
    file: 'shared/protocol/intake.ts',
    find: 'this.#receiver.duplicate(item)',
    put: 'this.#receiver.admit(item, false)',
  },
  'service: assigning before the commit': {
    file: 'mediator/services/replicas/engagements.ts',
    find: 'journal.afterCommit(() => {\n      if (job.assignment',
    put: 'clock.soon(() => {\n      if (job.assignment',
  },
  "service: a lost member's calls are not marked": {
    file: 'mediator/services/replicas/dispatcher.ts',
    find: 'job.mayHaveRun = true;\n    if (++job.deaths',
    put: 'if (++job.deaths',
  },
  'service: a mediator that has lost its disk marks nothing': {
    file: 'mediator/services/replicas/dispatcher.ts',
    find: 'firstSentAtMs < this.#context.journal.madeAtMs',
    put: 'false',
  },
  'service: a member starts a call however late': {
    file: 'device/core/assignments.ts',
    find: 'Math.min(expiresAtMs, assignedAtMs + startWithinMs)',
    put: 'expiresAtMs',
  },
  'service: a member gives back what it has started': {
    file: 'device/core/assignments.ts',
    find: 'if (delivery.isUsed) started = Math.max(started, seq);\n      else ',
    put: '',
  },
  'service: calls with one affinity go to any member': {
    file: 'mediator/services/replicas/pool.ts',
    find: 'if (line.seat !== undefined) {',
    put: 'if (false) {',
  },
  'service: a caller changes dispatchers with calls unfinished': {
    file: 'device/core/service-queue.ts',
    find: 'previous?.route.domain ?? advised',
    put: 'advised',
  },
  'no deduplication of events': {
    file: 'device/core/event-inbox.ts',
    find: "? 'duplicate' : 'late'",
    put: "? 'late' : 'late'",
  },
  'not waiting for predecessors': {
    file: 'shared/protocol/intake.ts',
    find: 'if (predecessor.seq <= awaited.mark) break;',
    put: 'break;',
  },
  'waiting handlers started last first': {
    file: 'device/core/handlers.ts',
    find: 'this.#levels[turn[0].tuple.route.level]?.turns.push(turn);',
    put: 'const level = this.#levels[turn[0].tuple.route.level]; level.turns.splice(level.next, 0, turn);',
  },
  'priorities: progress at one level counts for all': {
    file: 'mediator/services/events/causality.ts',
    find: 'if (!levels.includes(source.level)) continue;',
    put: '',
  },
  'inquiry: a host that says nothing of what it lacks': {
    file: 'mediator/routing/inquiries.ts',
    find: 'isPassedOn ? [] : [...lacking.bounds]',
    put: '[]',
  },
  'priorities: only normal events are handed over before their host goes on': {
    file: 'mediator/routing/handover.ts',
    find: 'if (lane === undefined) unused.push(level);',
    put: 'if (lane === undefined || level !== 2) unused.push(level);',
  },
  'replace: a stand-in that forgets what those it covers waited for': {
    file: 'mediator/queues/stand-ins.ts',
    find: 'const all = [...inherited, ...others];',
    put: 'const all = others;',
  },
  'replace: a stored call that leaves no stand-in': {
    file: 'mediator/queues/latest-values.ts',
    find: 'if (!older.standIn.route.isOrdered) return lane',
    put: 'return lane',
  },
  'replace: a receiver that starts an older value after a newer': {
    file: 'shared/protocol/intake.ts',
    find: 'return void (delivery.isReplaced = true);',
    put: 'return;',
  },
  'no marks for a restarted receiver': {
    file: 'device/core/inbox.ts',
    find: 'this.intake.order.inherit(',
    put: 'void (',
  },
  'no look at the lease before a start': {
    file: 'device/core/handlers.ts',
    find: 'delivery.startByMs <= nowMs',
    put: 'false',
  },
  'a fresh lease with each resend': {
    file: 'device/core/outbox-queue.ts',
    find: 'expiresAtMs: tuple.expiresAtMs,',
    put: 'expiresAtMs: tuple.expiresAtMs + (tuple.copies > 1 ? tuple.leaseMs : 0),',
  },
  'no resend on reconnecting': {
    file: 'device/core/outbox-queue.ts',
    find: 'this.recallFrom(this.head);',
    put: '',
  },
  "a consumption receipt before the state file's commit": {
    file: 'shared/protocol/intake.ts',
    find: 'if (durable === undefined) this.#finish(',
    put: "if (durable === undefined || durable.table === 'streams') this.#finish(",
  },
  "'queued' before the state file's commit": {
    file: 'device/core/operations.ts',
    find: "if (tuple.state !== 'saving') this.queued();",
    put: 'this.queued();',
  },
  'mayHaveRun always false': {
    file: 'shared/base/errors.ts',
    find: 'options.mayHaveRun ?? false',
    put: 'false',
  },
  'reruns not marked redelivered': {
    file: 'device/core/handlers.ts',
    find: 'inbox.mayHaveRunBefore(delivery)',
    put: 'false',
  },
  'a take that leaves its tuple': {
    file: 'mediator/services/space/space-requests.ts',
    find: 'if (request.holdMs > 0) this.contents.hold(',
    put: 'if (request.holdMs > 0) void (',
  },
  'a take that rejects and does not put its tuple back': {
    file: 'device/api/space/shared-tuples.ts',
    find: 'if (search?.mayHaveRun === true) this.#tell(',
    put: 'if (false) this.#tell(',
  },
  'an evicted call sent again, empty, after a refusal': [
    { file: 'device/core/outbox-queue.ts', find: ' && !later.isEvicted', put: '' },
    { file: 'device/core/outbox.ts', find: 'remark?.atEntry === true', put: 'false' },
  ],
  'a request for deferred calls that overtakes their deferral': {
    file: 'shared/protocol/hop.ts',
    find: "this.flush();\n    this.control({ case: 'register'",
    put: "this.control({ case: 'register'",
  },
  'a stored call given up when a stricter mediator refuses it': {
    file: 'device/core/outbox.ts',
    find: 'remark?.atEntry === true',
    put: 'false',
  },
  "writing on in a state file's stream": {
    file: 'device/core/outbox.ts',
    find: 'this.causalClock.observe(saved);',
    put: 'this.causalClock.observe(saved); if (queue.keepsPlaces) Object.assign(queue, { stream: route.stream, lastSeq: seq });',
  },
  'not waiting for what an earlier process wrote': {
    file: 'shared/protocol/tuple.ts',
    find: 'for (const predecessor of after) writeIfEarlier(predecessor);',
    put: '',
  },
  'a copy of a state file that is not told of later starts': {
    file: 'device/core/inbox.ts',
    find: 'this.#context.state?.started.inherit(',
    put: 'void (',
  },
  'a restored store that does not mark what it offers': {
    file: 'device/core/inbox.ts',
    find: 'note.restored || ',
    put: '',
  },
  'a boot in 1970 that is believed': {
    file: 'shared/protocol/store-clock.ts',
    find: 'wallTime >= EARLIEST_DATE_MS && behindSince === undefined',
    put: 'true',
  },
  'memberships that end with a process that has a state file': {
    file: 'device/core/registration.ts',
    find: 'role !== undefined && context.state !== undefined',
    put: 'false',
  },
  'events of an earlier process discarded in silence': {
    file: 'device/core/event-inbox.ts',
    find: "this.#discarded('restarted');",
    put: '',
  },
  'no answer to an event that its publisher waits for': {
    file: 'device/core/operations.ts',
    find: 'if (refusal === undefined) return settlers.resolve();',
    put: 'if (refusal === undefined) return;',
  },
  'dropped events not reported': {
    file: 'mediator/queues/tuple-manager.ts',
    find: 'mailbox.dropped.add(1, () => upstream.answer(Outcome.PASSED))',
    put: 'upstream.answer(Outcome.PASSED)',
  },
  'dropped event let go of before its count is safe': {
    file: 'mediator/queues/dropped-events.ts',
    find: 'this.#context.journal.afterCommit(() => {',
    put: 'this.#context.journal.afterAttempt(() => {',
  },
  'host sure that its subscriber was nowhere else': {
    file: 'mediator/queues/mailbox.ts',
    find: '(!before.isLocal || mayHaveBeenAway)',
    put: '!before.isLocal',
  },
  'no limit on a mailbox': {
    file: 'mediator/queues/mailbox.ts',
    find: 'count / mailboxTuples',
    put: '0',
  },
  'no delivery to a roaming device whose home is cut off': {
    file: 'mediator/routing/routes.ts',
    find: 'connection?.isWelcome !== true) return { sink: undefined',
    put: `connection?.isWelcome !== true || (homeOf(mailbox) !== host && !this.#parts.neighbours.hopTo(homeOf(mailbox))))
      return { sink: undefined`,
  },
  'causal order: a host that does not wait for the past of an event': {
    file: 'mediator/services/events/causality.ts',
    find: "if (count > source.assumed) readiness = 'wait';",
    put: 'if (count > source.assumed) continue;',
  },
  'causal order: a handover gate that does not hold': {
    file: 'mediator/routing/handover.ts',
    find: 'gate.isHolding = remainingMs > 0;',
    put: 'gate.isHolding = false;',
  },
  'causal order: a device that forgets where its events came from': {
    file: 'device/core/causal-clock.ts',
    find: 'if (origin !== undefined) this.reach(origin, route.level);',
    put: '',
  },
  'causal order: stamps that ignore what was received': {
    file: 'device/core/causal-clock.ts',
    find: 'Math.min(stamp, HIGHEST_STAMP_BELIEVED)',
    put: '0',
  },
  'causal order: overtaken events not marked late': {
    file: 'device/core/causal-clock.ts',
    find: 'return isLate;',
    put: 'return false;',
  },
  'relaying: a mesh that seeks no way round': {
    file: 'mediator/links/router.ts',
    find: 'this.#topology.want(lacked.size > 0);',
    put: 'this.#topology.want(lacked.size > 0 && self.noMesh);',
  },
  'relaying: a lost link that nobody is told of': {
    file: 'mediator/links/topology.ts',
    find: 'this.#neighbours.delete(domain);\n    this.#linksChanged();',
    put: 'this.#neighbours.delete(domain);\n    this.updateSoon();',
  },
  'relaying: deadlines not put into the clock of the far end': {
    file: 'mediator/links/circuit.ts',
    find: 'this.#peerClock.toPeerTime(localMs, this.#clock.now())',
    put: 'localMs',
  },
  'healing: news counts as heard once it is queued': {
    file: 'mediator/routing/acquaintance.ts',
    find: 'this.#toldEdition = edition;',
    put: 'this.#toldEdition = this.edition = edition;',
  },
  'healing: a new process taken for the one before': {
    file: 'mediator/routing/neighbours.ts',
    find: 'known?.incarnation === incarnation ? known :',
    put: 'known ??',
  },
  'healing: a lost handover is not asked for again': {
    file: 'mediator/sessions/neighbour-session.ts',
    find: 'handover.askAgain(domain);',
    put: '',
  },
  'healing: a circuit goes on at one end only': {
    file: 'mediator/links/circuit-switch.ts',
    find: "next.signal(0, { case: 'resume', value });",
    put: '',
  },
  'equal filters: those of one topic share a number': {
    file: 'mediator/routing/phrases.ts',
    find: "Buffer.from(toBinary(SubscriptionSchema, subscription)).toString('latin1')",
    put: "Buffer.from(toBinary(SubscriptionSchema, { ...subscription, filter: '' })).toString('latin1')",
  },
  'priorities: a link that joins the pieces of two priorities': {
    file: 'mediator/links/pieces.ts',
    find: 'const rank = rankOnLink(channel);\n      if (rank >= RANKS.length)',
    put: 'const rank = 0;\n      if (rank >= RANKS.length)',
  },
  'keepalive: a quiet device given up when a call to it goes unanswered': {
    file: 'shared/transport/connection.ts',
    find: 'if (this.peerMayDoze) return this.#heardAtMs + this.#keepaliveMs;',
    put: '',
  },
  'briefs: one table of aliases for channels that overtake each other': [
    { file: 'shared/protocol/hop.ts', find: 'this.#aliasesOut[channel]', put: 'this.#aliasesOut[0]' },
    { file: 'shared/protocol/hop.ts', find: 'this.#aliasesIn[channel]', put: 'this.#aliasesIn[0]' },
  ],
  'invariant 1: a call deleted because the next mediator only holds it': {
    file: 'mediator/queues/lane.ts',
    find: 'else if (outcome !== Outcome.HELD) {',
    put: 'else if (outcome === Outcome.HELD) this.letGo(entry, Outcome.STORED);\n    else {',
  },
  'invariant 2: a call said to be stored as it is sent on': {
    file: 'mediator/queues/lane.ts',
    find: 'const restart = entry.becomeSent();',
    put: 'const restart = entry.becomeSent();\n      if (entry.route.isOrdered && !this.mailbox.isLocal) entry.answer(Outcome.STORED);',
  },
  'invariant 3: a window that a recalled transfer never leaves': {
    file: 'device/core/outbox-queue.ts',
    find: 'this.window.leave(tuple.sentBytes);',
    put: '',
  },
  'invariant 4: memory that is never given back': {
    file: 'mediator/queues/lane.ts',
    find: 'this.#commons.memory.release(unstoredTuple);',
    put: ';',
  },
  'invariant 5: a body that changes between copies': {
    file: 'device/core/outbox.ts',
    find: 'tuple.body = new Uint8Array(tuple.body);',
    put: 'tuple.body = tuple.body.map((byte, index, { length }) => (index === length - 1 ? byte ^ 1 : byte));',
  },
  'invariant 6: a lane that never asks for its turn': {
    file: 'mediator/queues/lane.ts',
    find: 'this.#outlet.scheduler.wake(this.window);',
    put: '',
  },
  'a receiver of files that forgets its pieces when it restarts': {
    file: 'device/api/files/incoming-file.ts',
    find: 'if (mark === 1) this.#pieces.add(index);',
    put: ';',
  },
  'a receiver of files that forgets which it has delivered': {
    file: 'device/api/files/incoming-file.ts',
    find: "return key === '' ? delivered.includes(sending) : delivered.length > 0;",
    put: 'return delivered.includes(sending);',
  },
  'a large body that is known by its size alone': {
    file: 'shared/protocol/resumption.ts',
    find: "${size} ${platform.toText(sha256, 'base64')}",
    put: '${size}',
  },
  'progress that is heard though it is not new': {
    file: 'device/core/operations.ts',
    find: 'if (revision <= this.#progressRevision) return;',
    put: '',
  },
  'agent: a call is sent before the last has started': {
    file: 'tools/agent/offers.ts',
    find: 'return unstarted.size > 0 && !this.#program.pipelined;',
    put: 'return false;',
  },
  'agent: a call that the program died in is not marked': {
    file: 'tools/agent/offers.ts',
    find: 'delivery.inherited ||= mayHaveStarted;',
    put: '',
  },
  'agent: a call that the program died in is consumed': {
    file: 'tools/agent/offers.ts',
    find: 'inbox.suspects.died(delivery);\n        this.#putBack(turn);',
    put: "{}\nthis.#finish(turn, 'done');",
  },
  'agent: a call that comes back goes last': {
    file: 'tools/agent/offers.ts',
    find: '{ ...returning, line }',
    put: '{ ...returning, line, serial: ++this.#serial }',
  },
  'agent: a call is sent after its lease': {
    file: 'tools/agent/offers.ts',
    find: "delivery.startByMs <= this.#handlers.context.clock.now() ? 'expired' : undefined",
    put: 'undefined',
  },
  'letters: a handler that throws leaves none': {
    file: 'device/core/inbox.ts',
    find: 'route.kind === Kind.ONEWAY || hasOutlivedCaller',
    put: 'hasOutlivedCaller',
  },
  'letters: one is not sent again on the next connection': {
    file: 'device/core/reports.ts',
    find: 'this.#unsent = new Set([...this.#letters.values(), ...this.#unsent]);',
    put: 'for (const { whenSafe } of this.#letters.values()) whenSafe();',
  },
  'letters: one is answered before its commit': {
    file: 'mediator/sessions/device-reports.ts',
    find: 'setAside(context, verdict, { ...letter, cause }, whenSafe);',
    put: 'setAside(context, verdict, { ...letter, cause }, () => {});\nwhenSafe();',
  },
  'letters: what expires in a state file leaves none': {
    file: 'device/core/outbox.ts',
    find: 'if (!isUnawaited || !isOnlyHere',
    put: 'if (true || !isUnawaited || !isOnlyHere',
  },
  'letters: a taker that dies leaves none': {
    file: 'mediator/services/space/space-contents.ts',
    find: "this.setAside(item, { cause: 'taker_died', reason })",
    put: 'this.remove(item)',
  },
  'letters: one does not say that its call may have run': {
    file: 'mediator/features/dead-letters/views.ts',
    find: 'mayHaveRun: doubt !== null',
    put: 'mayHaveRun: false',
  },
  'letters: each order sends another retry': [
    {
      file: 'mediator/features/dead-letters/retrier.ts',
      find: '[route.streamKey, `${seq}`]',
      put: '[route.streamKey, `${seq} ${performance.now()}`]',
    },
    {
      file: 'mediator/features/dead-letters/retrier.ts',
      find: '\n    deadLetters.update(letter, { retry: { ...retry, accepted: true }, tupleBytes: 0 });',
      put: '\ndeadLetters.update(letter, { retry: undefined });',
    },
  ],
  'purge: a copy that comes later is let through': {
    file: 'mediator/features/dead-letters/purger.ts',
    find: '    return sumOf(tallies);',
    put: 'for (const { address } of purges) tuples.purges.inForce.delete(address); return sumOf(tallies);',
  },
  'purge: successors wait for the purged calls': {
    file: 'mediator/queues/purges.ts',
    find: '      mailbox.skip(entry);\n',
    put: '',
  },
  'deaths: they are not kept': {
    file: 'mediator/sessions/device-reports.ts',
    find: 'if (isOfItsTuples(mailbox, mark))',
    put: 'if (false)',
  },
  'deaths: a call is blamed for one that it met in company': [
    { file: 'device/core/suspects.ts', find: 'found.diedAlone && found.deaths', put: 'found.deaths' },
    { file: 'device/core/isolation.ts', find: 'suspect !== undefined && mustRunAlone(suspect)', put: 'false' },
  ],
  'deaths: a culprit excuses the others in every process': {
    file: 'device/core/suspects.ts',
    find: 'if (!found.isCondemned) this.#acquit',
    put: 'this.#acquit',
  },
  'retained: a member takes any value that comes': {
    file: 'device/core/retained-values.ts',
    find: "isStale(value, known, scope !== '')) return false;",
    put: 'false) return false;',
  },
  'retained: a value that is sent again replaces its successor': {
    file: 'mediator/services/events/retained.ts',
    find: 'if (order <= 0 && !isUnheld) return tuple;',
    put: '',
  },
  'retained: a cancelled call stays': {
    file: 'mediator/services/events/retained.ts',
    find: 'if (this.#withdrawalOf(retention) !== undefined) this.#end',
    put: 'if (false) this.#end',
  },
  'roll-outs: answers are not saved': {
    file: 'device/core/kept-calls.ts',
    find: 'kept.operation.onChange = () => this.#save(kept);',
    put: '',
  },
  'cancel: a receiver forgets that it has started the call': {
    file: 'device/core/inbox.ts',
    find: ": !held.isUsed && (route.method !== ''",
    put: ": (route.method !== ''",
  },
  'cancel: mediators do not ask whether the receiver has been there': {
    file: 'mediator/features/recall/recall-inquiry.ts',
    find: ' && lastOfferedAt(directory.find(mailbox)) < writtenAtMs',
    put: '',
  },
  'given back: it comes again unmarked': {
    file: 'device/core/handlers.ts',
    find: 'isRetry || inbox.',
    put: 'inbox.',
  },
  'given back: it counts as consumed': {
    file: 'device/core/handlers.ts',
    find: 'if (call.retryAfterMs === undefined) return',
    put: 'if (call.retryAfterMs !== -1) return',
  },
  'given back: it loses its place': {
    file: 'device/core/handlers.ts',
    find: ' + (this.#paused?.size ?? 0)',
    put: '',
  },
  'events that a link has taken are sent again with one that it turned down': {
    file: 'mediator/queues/event-queue.ts',
    find: 'this.recallFrom(number);',
    put: 'this.recallFrom(0);',
  },
  'an event that was read back counts as not yet stored': [
    {
      file: 'mediator/queues/lane.ts',
      find: 'return this.isStored ? undefined : this.tuple;',
      put: 'return this.tuple;',
    },
    { file: 'mediator/queues/lane.ts', find: 'this.#releaseBudget(entry);\n    entry.row =', put: 'entry.row =' },
  ],
  'no limit on the outbox': {
    file: 'device/api/options.ts',
    find: 'withLimits(DEFAULT_LIMITS, limits, LEAST_LIMITS)',
    put: '{ ...withLimits(DEFAULT_LIMITS, limits, LEAST_LIMITS), outboxTuples: Infinity }',
  },
};

/** The files that a bug is in, by path, each with the bug in it. */
export function plantedSources(name, read = (path) => readFileSync(path, 'utf8')) {
  const sources = new Map();
  for (const { file, find, put } of [PLANTS[name]].flat()) {
    const path = fileURLToPath(new URL(`../../${file}`, import.meta.url));
    const pieces = (sources.get(path) ?? read(path)).replaceAll('\r\n', '\n').split(find);
    if (pieces.length !== 2) {
      throw new Error(
        `Cannot plant "${name}": ${file} has its text ${pieces.length - 1} times. Update test/sweep/plants.js.`,
      );
    }
    sources.set(path, pieces.join(put));
  }
  return sources;
}

// A thread of `EvaluatorThreads`.
import { constants, getPriority, setPriority } from 'node:os';
import { parentPort } from 'node:worker_threads';
import { type Job, perform } from '../services/matching/evaluator.js';

/** Where cores are short, the mediator's own thread goes first. */
const NICER_BY = 5;

// Only on Linux is a priority that of one thread, and not of the whole process.
if (process.platform === 'linux') setPriority(Math.min(getPriority() + NICER_BY, constants.priority.PRIORITY_LOW));

parentPort?.on('message', (job: Job) => parentPort?.postMessage(perform(job)));

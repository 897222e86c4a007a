// A thread of `EvaluatorThreads`.
import { parentPort } from 'node:worker_threads';
import { type Job, perform } from '../services/matching/evaluator.js';

parentPort?.on('message', (job: Job) => parentPort?.postMessage(perform(job)));

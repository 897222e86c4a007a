// Starts the store's thread when running from source, as tests do: a thread does not inherit a TypeScript loader.
import { register } from 'tsx/esm/api';

register();
await import('./sqlite-worker.ts');

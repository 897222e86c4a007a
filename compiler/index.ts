export {
  findBreakingChanges,
  type BreakingChange,
  type BreakingOptions,
  type BreakingResult,
} from './breaking/breaking.js';
export { compile, type CompileOptions, type CompileResult, type Input } from './compile.js';
export { formatDiagnostic, type Diagnostic } from './diagnostics.js';
export type { Output, Target } from './emit/emitter.js';
export { writeOutputs } from './files.js';

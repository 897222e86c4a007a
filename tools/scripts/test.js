import { installAndBuild, runNode } from './project.js';

installAndBuild();
runNode('node_modules/vitest/vitest.mjs', 'run', ...process.argv.slice(2));

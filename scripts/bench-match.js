import { installAndBuild, runNode } from './project.js';

installAndBuild();
runNode('--expose-gc', 'bench/match.js', ...process.argv.slice(2));

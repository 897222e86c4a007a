import { installAndBuild, runNode } from './project.js';

installAndBuild();
runNode('bench/backlog.js', ...process.argv.slice(2));

import { compileInterface, installAndBuild, runNode } from './project.js';

installAndBuild();
compileInterface('idl/measure.eidl', 'bench/gen');
compileInterface('bench/journal.eidl', 'bench/gen');
runNode('bench/main.js', ...process.argv.slice(2));

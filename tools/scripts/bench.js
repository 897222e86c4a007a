import { compileInterface, installAndBuild, runNode } from './project.js';

installAndBuild();
compileInterface('idl/measure.eidl', 'test/bench/gen');
compileInterface('test/bench/journal.eidl', 'test/bench/gen');
runNode('test/bench/main.js', ...process.argv.slice(2));

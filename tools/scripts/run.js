// Runs Node with these arguments, once dist/ is current.
import { installAndBuild, runNode } from './project.js';

installAndBuild();
runNode(...process.argv.slice(2));

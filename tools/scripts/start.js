import { compileInterface, installAndBuild, runNode } from './project.js';

installAndBuild();
compileInterface('examples/warehouse/warehouse.eidl', 'examples/warehouse/gen');
runNode('examples/warehouse/tour.js');

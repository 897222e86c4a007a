/** False in a browser's build, which then leaves out what only UDP needs. tools/scripts/bundle.js sees to that. */
export const HAS_UDP: boolean = true;

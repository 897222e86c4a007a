/**
 * What a role can be granted, and the subject that each is asked about:
 * - `call`: `module.Interface.method`
 * - `serve`, `listen`: `module.Interface`
 * - `write`: the address of a plain tuple, such as `hub@north/log` or `group:pickers`
 * - `join`: a group's name
 * - `spaces`: the domain of a shared space
 * - `publish`, `subscribe`, `watch`: nothing, so the subject is empty
 */
export type Action = 'call' | 'serve' | 'listen' | 'write' | 'join' | 'spaces' | 'publish' | 'subscribe' | 'watch';

export interface Policy {
  allows(roles: readonly string[], action: Action, subject: string): boolean;
}

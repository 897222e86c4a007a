import { type Interface, type Method, scopedName } from '../../compiler/model.js';
import { Files } from '../../device/api/files/contract.js';
import { Grants, readPolicy } from '../../mediator/host/policy-file.js';
import { WatchedFile } from '../../mediator/host/realm-files.js';
import { quote } from '../../shared/base/errors.js';
import { suggest } from '../../shared/base/spelling.js';
import { Mistake } from '../../shared/node/yaml-file.js';
import type { PolicyFlags } from './policy.js';
import { readModel } from './read-model.js';
import { counted, printResult } from './terminal.js';

const RIGHTS = ['call', 'serve', 'listen'] as const;
type Right = (typeof RIGHTS)[number];
/** Each costs a comparison with every name. */
const MOST_SHOWN = 100;

const isCalledByClients = ({ kind }: Method): boolean => kind === 'reqres' || kind === 'oneway';
const nameOf = ({ declaredIn, name }: Method): string => `${scopedName(declaredIn)}.${name}`;

/** The names that a mediator will ask the policy about. */
class Subjects {
  readonly #interfaces: ReadonlyMap<string, Interface>;
  readonly #byRight: Record<Right, readonly string[]>;

  constructor(interfaces: readonly Interface[]) {
    this.#interfaces = new Map(interfaces.map((each) => [scopedName(each), each]));
    const names = [...this.#interfaces.keys()];
    const methods = new Set(
      interfaces
        .flatMap((each) => each.methods)
        .filter(isCalledByClients)
        .map(nameOf),
    );
    this.#byRight = {
      call: [...methods, ...Array.from(Files.methods.keys(), (method) => `${Files.name}.${method}`)],
      serve: [...names, Files.name],
      listen: names,
    };
  }

  isMatched(right: Right, pattern: string): boolean {
    const grants = new Grants({ [right]: [pattern] });
    return pattern === '*' || this.#byRight[right].some((subject) => grants.covers(right, subject));
  }

  /** Why the pattern matches nothing, and what to write in its place. */
  explain(right: Right, pattern: string): string {
    if (pattern.includes('*')) return 'which matches nothing. Correct it, or add its file to --idl.';
    const named = this.#interfaces.get(pattern);
    if (named !== undefined) {
      const bases = new Set(named.methods.filter(isCalledByClients).map(({ declaredIn }) => scopedName(declaredIn)));
      if (bases.size === 0) return 'which has no method that a client calls. Grant it under "listen" or "serve".';
      return `which only inherits its methods. Grant ${[...bases].join(' and ')}.`;
    }
    const dot = Math.max(0, pattern.lastIndexOf('.'));
    const owner = this.#interfaces.get(pattern.slice(0, dot));
    const method = owner?.methods.find(({ name }) => name === pattern.slice(dot + 1));
    if (owner === undefined || method === undefined) return `which no interface has. ${this.#offer(right, pattern)}`;
    if (right !== 'call') return `which is a method. "${right}" takes a whole interface, such as ${scopedName(owner)}.`;
    if (isCalledByClients(method)) return `which is inherited. Grant ${nameOf(method)}.`;
    const declarer = scopedName(method.declaredIn);
    return `which a server sends. Grant ${declarer} under "serve" to send it, or under "listen" to hear it.`;
  }

  #offer(right: Right, name: string): string {
    const { call, serve } = this.#byRight;
    const choices = [...serve, ...(right === 'call' ? call.filter((each) => !each.includes('$')) : [])];
    // It is easy to leave out the module.
    return suggest(choices.find((choice) => choice.endsWith(`.${name}`)) ?? name, choices);
  }
}

export function checkPolicy(path: string, flags: PolicyFlags): void {
  const text = new WatchedFile(path, 'policy', 'its path').read();
  const subjects = new Subjects(interfacesIn(flags));
  const count = readPolicy(text, path, (roles, located) => {
    const unmatched = Object.entries(roles)
      .flatMap(([role, granted]) =>
        RIGHTS.flatMap((right) => granted[right]?.map((name, index) => ({ role, right, name, index })) ?? []),
      )
      .filter(({ right, name }) => !subjects.isMatched(right, name));
    for (const { role, right, name, index } of unmatched.slice(0, MOST_SHOWN)) {
      const mistake = new Mistake(['roles', role, right, index], `is ${quote(name)}, ${subjects.explain(right, name)}`);
      const { message } = located(mistake);
      printResult(flags, { role, right, name, message }, [message]);
    }
    return unmatched.length;
  });
  const shown = count > MOST_SHOWN ? ` The first ${MOST_SHOWN} are shown.` : '';
  const summary = count === 0 ? 'Every name is in an interface.' : `Found ${counted(count, 'mistake')}.${shown}`;
  process.stderr.write(`${summary}\n`);
  if (count > 0) process.exitCode = 1;
}

function interfacesIn(flags: PolicyFlags): Interface[] {
  const model = readModel(flags.idl, flags, 'The policy was not checked, because the interfaces do not compile.');
  return model.declarations.filter((each) => each.kind === 'interface');
}

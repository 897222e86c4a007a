import { type Method, type Model, scopedName } from '../../../compiler/model.js';
import { invalid, quote } from '../../../shared/base/errors.js';
import { suggest } from '../../../shared/base/spelling.js';

/** Finds a method by its name, with as much of its interface's scoped name before it as tells it from others. */
export function findMethod({ declarations }: Model, written: string, file: string): Method {
  const offers = declarations
    .filter((declaration) => declaration.kind === 'interface')
    .flatMap((owner) =>
      owner.methods.map((method) => ({ owner, method, name: `${scopedName(owner)}.${method.name}` })),
    );
  if (offers.length === 0) throw invalid(`${file} declares no interface with a method.`);
  const wanted = written.replaceAll('::', '.').replace(/^\./, '');
  const exact = offers.filter(({ name }) => name === wanted);
  const found = exact.length > 0 ? exact : offers.filter(({ name }) => name.endsWith(`.${wanted}`));
  const [first] = found;
  if (first === undefined) {
    const names = offers.map(({ name }) => name.split('.').slice(-wanted.split('.').length).join('.'));
    throw invalid(`${file} has no method ${quote(written)}. ${suggest(wanted, [...new Set(names)])}`);
  }
  // An inherited method is one and the same, through whichever interface it is named.
  if (found.some(({ method }) => method !== first.method))
    throw invalid(
      `Several interfaces have ${quote(written)}. Write one of ${found.map(({ name }) => name).join(', ')}.`,
    );
  if (found.some(({ owner }) => owner.unusable === undefined)) return first.method;
  throw invalid(`${first.name} cannot be called, because ${first.owner.name} is ${first.owner.unusable}.`);
}

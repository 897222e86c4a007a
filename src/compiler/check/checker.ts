import type { Reporter } from '../diagnostics.js';
import { underlying } from '../model.js';
import type { Declaration, Doc, Exception, Field, Method, Model, Scoped, Type } from '../model.js';
import type { DefinitionNode, FieldNode, MethodNode, ModuleNode, ScopedNameNode, TypeNode } from '../parse/syntax.js';
import { placeOf } from '../source.js';
import { checkException, checkMemberNames, checkMethod, checkName } from './rules.js';
import { Scope, type Entry } from './scope.js';

/** OMG IDL's other built-in types, with what to use instead. A declaration of the same name takes precedence. */
const UNSUPPORTED_TYPES = new Map([
  ['any', undefined],
  ['Object', undefined],
  ['ValueBase', undefined],
  ['CORBA::TypeCode', undefined],
  ['fixed', undefined],
  ['wchar', 'string'],
  ['wstring', 'string'],
  ['int8', 'short'],
  ['uint8', 'octet'],
  ['int16', 'short'],
  ['uint16', 'unsigned short'],
  ['int32', 'long'],
  ['uint32', 'unsigned long'],
  ['int64', 'long long'],
  ['uint64', 'unsigned long long'],
]);

/** Stands in for a type that has been reported, so that checking goes on. Such a model is never emitted. */
const FAULTY_TYPE: Type = { kind: 'primitive', primitive: 'string' };

/** Resolves names and applies the rules. The model is sound only if nothing has been reported. */
export function check(definitions: readonly DefinitionNode[], reporter: Reporter): Model {
  // After a syntax error, a name is most likely missing because its declaration was skipped.
  const sourcesAreWhole = !reporter.failed;
  const checker = new Checker(reporter);
  checker.defineAll(definitions, new Scope());
  checker.reportUnresolved(sourcesAreWhole);
  return { declarations: checker.declarations, moduleDocs: checker.moduleDocs };
}

class Checker {
  readonly declarations: Declaration[] = [];
  readonly moduleDocs = new Map<string, Doc>();
  readonly #unresolved: { name: ScopedNameNode; scope: Scope }[] = [];

  constructor(private readonly reporter: Reporter) {}

  defineAll(nodes: readonly DefinitionNode[], scope: Scope): void {
    for (const node of nodes) {
      if (this.reporter.full) return;
      checkName(node, this.reporter);
      if (node.kind === 'module') this.#defineModule(node, scope);
      else this.#define(node, scope);
    }
  }

  /** Runs last, when a name that comes too late can be told from one that never comes. */
  reportUnresolved(sourcesAreWhole: boolean): void {
    for (const { name, scope } of this.#unresolved) {
      if (this.reporter.full) return;
      const text = spelling(name);
      const later = scope.lookUp(name);
      if (later) {
        this.reporter.report(name.span, 'used-before-declared', text, placeOf(later.span));
      } else if (UNSUPPORTED_TYPES.has(text)) {
        const substitute = UNSUPPORTED_TYPES.get(text);
        this.reporter.report(name.span, 'unsupported', `type '${text}'`, substitute && `Use '${substitute}'`);
      } else if (sourcesAreWhole) {
        this.reporter.report(name.span, 'unknown-name', text);
      }
    }
  }

  #defineModule(node: ModuleNode, outer: Scope): void {
    const earlier = outer.entries.get(node.name);
    const reopened = earlier?.kind === 'module' ? earlier.scope : undefined;
    const scope = reopened ?? outer.child('module', node.name);
    if (!reopened) this.#enter(node.name, { kind: 'module', span: node.span, scope }, outer);
    const key = scope.modules.join('.');
    if (!this.moduleDocs.get(key)?.length) this.moduleDocs.set(key, node.doc);
    this.defineAll(node.body, scope);
  }

  #define(node: Exclude<DefinitionNode, ModuleNode>, outer: Scope): void {
    const { kind, name, span, doc } = node;
    const scope = kind === 'interface' ? outer.child(kind, name) : undefined;
    const entry: Entry = { kind, span, scope };
    // A typedef's name is not in force until its end: `typedef Time Time;` brings an outer name into a module.
    if (kind !== 'typedef') this.#enter(name, entry, outer);
    const scoped: Scoped = { name, span, doc, modules: outer.modules, owners: outer.owners };
    entry.declaration = this.#declaration(node, scoped, scope ?? outer);
    if (kind === 'typedef') this.#enter(name, entry, outer);
    this.declarations.push(entry.declaration);
  }

  #enter(name: string, entry: Entry, scope: Scope): void {
    const first = scope.entries.get(name);
    if (first) this.reporter.report(entry.span, 'duplicate-name', name, placeOf(first.span));
    else scope.entries.set(name, entry);
  }

  #declaration(node: Exclude<DefinitionNode, ModuleNode>, scoped: Scoped, scope: Scope): Declaration {
    switch (node.kind) {
      case 'struct':
      case 'exception': {
        checkMemberNames(node.fields, this.reporter);
        const fields = node.fields.map((field) => this.#field(field, scope));
        if (node.kind === 'exception') checkException(node, fields, this.reporter);
        return { ...scoped, kind: node.kind, fields };
      }
      case 'enum':
        checkMemberNames(node.members, this.reporter);
        return { ...scoped, kind: 'enum', members: node.members };
      case 'typedef': {
        const type = this.#type(node.type, scope);
        return { ...scoped, kind: 'typedef', type, underlying: underlying(type) };
      }
      case 'interface': {
        const methods: Method[] = [];
        for (const member of node.body) {
          if (member.kind === 'method') methods.push(this.#method(member, scope));
          else this.defineAll([member], scope);
        }
        checkMemberNames(methods, this.reporter);
        return { ...scoped, kind: 'interface', methods };
      }
    }
  }

  #method(node: MethodNode, scope: Scope): Method {
    checkMethod(node, this.reporter);
    const { name, span, doc, methodKind: kind } = node;
    const returns = node.returns && this.#type(node.returns, scope);
    const parameters = node.parameters.map((each) => ({ ...this.#field(each, scope), direction: each.direction }));
    return { name, span, doc, kind, returns, parameters, raises: this.#raises(node.raises, scope) };
  }

  #raises(names: readonly ScopedNameNode[], scope: Scope): Exception[] {
    const raises = new Set<Exception>();
    for (const name of names) {
      const entry = this.#resolve(name, scope);
      if (!entry) continue;
      if (entry.declaration?.kind !== 'exception') this.#reportWrongKind(name, entry, 'an exception');
      else if (raises.has(entry.declaration)) this.reporter.report(name.span, 'duplicate-raises', spelling(name));
      else raises.add(entry.declaration);
    }
    return [...raises];
  }

  #field({ name, span, doc, type }: FieldNode, scope: Scope): Field {
    return { name, span, doc, type: this.#type(type, scope) };
  }

  #type(node: TypeNode, scope: Scope): Type {
    if (node.kind === 'primitive') return { kind: 'primitive', primitive: node.primitive };
    if (node.kind === 'sequence') return { kind: 'sequence', element: this.#type(node.element, scope) };

    const entry = this.#resolve(node, scope);
    if (!entry) return FAULTY_TYPE;
    const { kind, declaration } = entry;
    if (declaration && declaration.kind !== 'exception' && declaration.kind !== 'interface') {
      return { kind: 'named', declaration };
    }
    if (kind === 'struct') this.reporter.report(node.span, 'unsupported', 'recursive types');
    else if (kind === 'interface') {
      this.reporter.report(node.span, 'unsupported', 'object references', "Pass the object's address as a string");
    } else this.#reportWrongKind(node, entry, 'a type');
    return FAULTY_TYPE;
  }

  #resolve(name: ScopedNameNode, scope: Scope): Entry | undefined {
    const entry = scope.lookUp(name);
    // `double x, y;` shares one node between its fields, and deserves one complaint.
    if (!entry && this.#unresolved.at(-1)?.name !== name) this.#unresolved.push({ name, scope });
    return entry;
  }

  #reportWrongKind(name: ScopedNameNode, { kind }: Entry, wanted: string): void {
    this.reporter.report(name.span, 'wrong-kind', spelling(name), `${/^[ei]/.test(kind) ? 'an' : 'a'} ${kind}`, wanted);
  }
}

function spelling({ absolute, parts }: ScopedNameNode): string {
  return (absolute ? '::' : '') + parts.join('::');
}

// What a bundler cannot do for the browser's build, since it does not know which properties the outside world uses:
// drops the methods that only a mediator calls, and shortens the names of internal ones.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { minify } from 'terser';
import ts from 'typescript';

/** The language and the browser call these, though no code names them. */
const CALLED_UNSEEN = ['handleEvent', 'next', 'return', 'then', 'throw', 'toJSON', 'toString', 'valueOf'];
/** These libraries explain wrong arguments to the programmer who calls them, and that is not the device's user. */
const TERSE_MODULES = /^\/\/ node_modules\/@noble\/(?!.*\/der\.js).*\n(?:(?!\/\/ \S+\.[jt]s\n).*\n)*/gm;
/** These explain what a mediator has got wrong on the wire, which a page can do nothing about. */
const WIRE_MODULES =
  /^\/\/ shared\/(?:transport\/.*|protocol\/(?:batch|compression|event-header|resumption|tuple))\.ts\n(?:(?!\/\/ \S+\.[jt]s\n).*\n)*/gm;
/** In these, the keys of objects name the parameters and fields that travel. */
const CONTRACT_MODULES = /^\/\/ device\/.*\/contract\.ts\n(?:(?!\/\/ \S+\.[jt]s\n).*\n)*/gm;
/** Any other key that is data, such as a unit or a function of the filter language, is one word in lower case. */
const INTERNAL_KEY = /[a-z][A-Z]/;

const OBSERVERS = /\b(?:tap|auditor)$/;

const parse = (text) => ts.createSourceFile('code.js', text, ts.ScriptTarget.Latest);
const nameOf = ({ name }) => (name && ts.isMemberName(name) ? name.text : undefined);
/** It reads as undefined whether it is declared or not. */
const isBareField = (member) => ts.isPropertyDeclaration(member) && ts.isIdentifier(member.name) && !member.initializer;

function nodesIn(root) {
  const nodes = [];
  const visit = (node) => void (nodes.push(node), ts.forEachChild(node, visit));
  visit(root);
  return nodes;
}

/** Each edit is a start, an end and what goes between them. One that lies within another is left out. */
function edited(text, edits) {
  let [result, at] = ['', 0];
  for (const [start, end, replacement] of edits) {
    if (start < at) continue;
    result += text.slice(at, start) + replacement;
    at = end;
  }
  return result + text.slice(at);
}

/** Every name in the package's exported types, and in the types that those name. */
function publicNames(typeFiles) {
  const program = ts.createProgram(typeFiles, {
    module: ts.ModuleKind.NodeNext,
    noLib: true,
    noResolve: true,
    types: [],
  });
  const checker = program.getTypeChecker();
  const names = new Set(['connect']);
  const reached = new Set([program.getSourceFile('dist/device/exports.d.ts')]);
  for (const declaration of reached) {
    const nodes = nodesIn(declaration);
    const parameters = new Set(nodes.filter(ts.isParameter).map(({ name }) => name));
    for (const node of nodes.filter((node) => ts.isIdentifier(node) && !parameters.has(node))) {
      names.add(node.text);
      const symbol = checker.getSymbolAtLocation(node);
      const target = symbol?.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
      for (const found of target?.declarations ?? []) reached.add(found);
    }
  }
  return names;
}

/** Every member that JavaScript or a browser has. */
function builtInNames() {
  const folder = 'node_modules/typescript/lib';
  const libraries = readdirSync(folder).filter((name) => /^lib\.(es|dom)/.test(name));
  return new Set(libraries.flatMap((name) => readFileSync(join(folder, name), 'utf8').match(/\w+(?=\??[:(<])/g) ?? []));
}

function withTerseErrors(text, modules, errorName, message) {
  const isError = (node) => ts.isNewExpression(node) && errorName.test(node.expression.text) && node.arguments?.length;
  return text.replace(modules, (module) => {
    const errors = nodesIn(parse(module)).filter(isError);
    return edited(
      module,
      errors.map(({ arguments: { pos, end } }) => [pos, end, JSON.stringify(message)]),
    );
  });
}

/** Only the simulator has a tap or an auditor, so a page never makes a call on one. */
function withoutObservers(text) {
  const isCallOfObserver = (node) =>
    ts.isCallExpression(node) &&
    node.expression.questionDotToken !== undefined &&
    OBSERVERS.test(text.slice(node.expression.pos, node.expression.expression.end));
  const calls = nodesIn(parse(text)).filter(isCallOfObserver);
  return edited(
    text,
    calls.map(({ pos, end }) => [pos, end, ' void 0']),
  );
}

/** Bundlers drop such a branch too, but only after it has kept the methods that it calls. */
function withoutUdpBranches(text) {
  const firstOf = (test) =>
    test.operatorToken?.kind === ts.SyntaxKind.AmpersandAmpersandToken ? firstOf(test.left) : test;
  const isForUdp = (node) =>
    ts.isIfStatement(node) && !node.elseStatement && firstOf(node.expression).text === 'HAS_UDP';
  const branches = nodesIn(parse(text)).filter(isForUdp);
  return edited(
    text,
    branches.map(({ pos, end }) => [pos, end, ';']),
  );
}

/** How the code uses the names of properties. A text may be used as one, and an object's keys may be data. */
function survey(text) {
  const found = { members: [], read: new Set(), texts: new Set(), keys: new Set() };
  const isMarkedAsKey = ({ pos, end }) => text.slice(pos, end).includes('/* @__KEY__ */');
  for (const node of nodesIn(parse(text))) {
    if (ts.isClassElement(node) && nameOf(node)) found.members.push(node);
    if (ts.isPropertyAccessExpression(node)) found.read.add(node.name.text);
    else if (ts.isBindingElement(node)) found.read.add((node.propertyName ?? node.name).text);
    else if (ts.isStringLiteralLike(node)) found[isMarkedAsKey(node) ? 'keys' : 'texts'].add(node.text);
    else if (ts.isObjectLiteralExpression(node)) for (const key of node.properties) found.keys.add(nameOf(key));
  }
  return found;
}

/** Bundles the code by itself, which drops the functions and classes that nothing uses any more. */
async function rebuilt(contents, options) {
  const { outputFiles } = await build({ stdin: { contents }, bundle: true, format: 'esm', write: false, ...options });
  return outputFiles[0].text;
}

async function withoutUnusedMembers(bundle, typeFiles) {
  const travelling = survey(bundle.match(CONTRACT_MODULES).join('')).keys;
  const kept = new Set([...publicNames(typeFiles), ...CALLED_UNSEEN, ...travelling]);
  const internalNames = new Set();
  for (let text = bundle; ;) {
    const { members, read, texts, keys } = survey(text);
    const internal = members.filter((member) => [kept, texts, keys].every((names) => !names.has(nameOf(member))));
    const unused = members.filter(
      (member) =>
        (isBareField(member) && !texts.has(nameOf(member))) ||
        (ts.isFunctionLike(member) && internal.includes(member) && !read.has(nameOf(member))),
    );
    for (const member of internal) internalNames.add(nameOf(member));
    for (const key of keys) if (INTERNAL_KEY.test(key) && !kept.has(key) && !texts.has(key)) internalNames.add(key);
    if (unused.length === 0) return { text, internalNames };
    text = await rebuilt(
      edited(
        text,
        unused.map(({ pos, end }) => [pos, end, '']),
      ),
    );
  }
}

/** `typeFiles` declare all that the package's exports may name. */
export async function shrink(bundle, typeFiles) {
  const terseLibraries = withTerseErrors(bundle, TERSE_MODULES, /Error$/, 'Invalid cryptographic input');
  const terse = withTerseErrors(terseLibraries, WIRE_MODULES, /^MalformedError$/, 'a message does not parse');
  const { text, internalNames } = await withoutUnusedMembers(withoutUdpBranches(withoutObservers(terse)), typeFiles);
  const builtIn = builtInNames();
  const mangleProps = new RegExp(`^(${[...internalNames].filter((name) => !builtIn.has(name)).join('|')})$`);
  // Terser puts constants and functions that are used once in place. Names are left to whoever bundles the page.
  const options = {
    module: true,
    ecma: 2022,
    mangle: false,
    compress: { passes: 2, keep_fargs: false, unsafe_arrows: true, unsafe_methods: true },
    format: { beautify: true, indent_level: 1 },
  };
  return (await minify(await rebuilt(text, { mangleProps }), options)).code;
}

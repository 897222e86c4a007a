// An esbuild plugin for the browser's build. It puts device/browser/protobuf.ts in the place of Protobuf-ES, and writes
// each generated schema in the form which that reads.
import { readdirSync, readFileSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { ScalarType } from '@bufbuild/protobuf';

const CODEC = resolve('device/browser/protobuf.ts');
const SCALARS = ['double', 'float', 'uint32', 'uint64', 'bool', 'string', 'bytes'];
const SCHEMA = /^export const (\w+)\b.*\n +messageDesc\(.*\);$/gm;

const moduleOf = ({ file }) => `${file.name}_pb`;
const pathOf = ({ parent, name }) => (parent ? `${pathOf(parent)}_${name}` : name);
const scalarOf = ({ scalar = ScalarType.UINT32 }) => ScalarType[scalar].toLowerCase();
const isSupported = (field) => field.fieldKind !== 'map' && !field.longAsString && SCALARS.includes(scalarOf(field));

/** Every word in quotes in the source of a device. */
const QUOTED = new Set(
  ['device', 'shared'].flatMap((folder) =>
    readdirSync(folder, { recursive: true })
      .filter((path) => /(?<!_pb)\.ts$/.test(path))
      .flatMap((path) => readFileSync(join(folder, path), 'utf8').match(/(?<=')\w+(?=')/g) ?? []),
  ),
);

/** A device neither sends nor heeds a control message whose case it never names, such as those between mediators. */
export const isForDevices = ({ parent, localName }) => parent.name !== 'Control' || QUOTED.has(localName);

function writeField(field) {
  const { number, localName, message, fieldKind, oneof, proto } = field;
  const type = message ? `${moduleOf(message)}.${pathOf(message)}Schema` : `lean.${scalarOf(field)}`;
  const label = oneof?.localName ?? (fieldKind === 'list' ? '*' : proto.proto3Optional ? '?' : undefined);
  // The mark lets the name be shortened along with the property.
  return `[${number}, /* @__KEY__ */ '${localName}', ${type}${label ? `, '${label}'` : ''}]`;
}

async function rewrite({ path }) {
  const built = await import(pathToFileURL(`dist/shared/protocol/gen/${basename(path, '.ts')}.js`));
  const modules = new Set();
  const text = readFileSync(path, 'utf8').replace(SCHEMA, (_, name) => {
    const { typeName } = built[name];
    const fields = built[name].fields.filter(isForDevices);
    // Should the device come to use such a message, the build fails for want of it.
    if (!fields.every(isSupported)) return '';
    for (const { message } of fields) if (message) modules.add(moduleOf(message));
    const written = fields.toSorted((a, b) => a.number - b.number).map(writeField);
    return `export const ${name} = /*@__PURE__*/ new lean.Schema('${typeName}', () => [${written}]);`;
  });
  const imports = [...modules].map((name) => `import * as ${name} from './${name}.js';`);
  return { contents: [`import * as lean from '@bufbuild/protobuf';`, ...imports, text].join('\n'), loader: 'ts' };
}

export const leanProtobuf = {
  name: 'lean-protobuf',
  setup({ onResolve, onLoad }) {
    // The library's own modules import one another by path.
    onResolve({ filter: /^@bufbuild\/protobuf$/ }, () => ({ path: CODEC }));
    onLoad({ filter: /[\\/]gen[\\/]\w+_pb\.ts$/ }, rewrite);
  },
};

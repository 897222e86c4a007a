import type { Reporter } from '../diagnostics.js';
import type { Declaration, Method, Model } from '../model.js';
import { Messages } from './messages.js';
import { place } from './packages.js';
import { type Enum, type File, fullName, type Message, messageOf, type Schema } from './schema.js';
import { servicesOf } from './services.js';

/** Reports the members whose numbers clash. A user's types are named first, so they keep their names. */
export function schemaOf(model: Model, reporter: Reporter): Schema {
  const definitionOf = new Map<Declaration, Message | Enum>();
  const files: File[] = [];
  const schema = { files, definitionOf };
  const raisedBy = ({ raises }: Method): string[] => raises.map((each) => fullName(messageOf(schema, each)));

  const packages = place(model).map((home) => new Messages(home, definitionOf, reporter));
  for (const messages of packages) messages.declareAll();
  for (const messages of packages) {
    const { home, definitions } = messages;
    const services = home.declarations.flatMap((each) =>
      each.kind === 'interface' && each.unusable === undefined ? servicesOf(each, messages, raisedBy) : [],
    );
    messages.fillAll();
    const constants = home.declarations.filter((each) => each.kind === 'const');
    if (services.length + definitions.length + constants.length === 0) continue;
    files.push({ ...home, constants, services, definitions });
  }
  return schema;
}

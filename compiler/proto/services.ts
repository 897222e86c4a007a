// Turns an interface into a service for its calls, and one for its listeners.
import { formatDuration } from '../../shared/base/duration.js';
import { type Doc, inputsOf, type Interface, type Method, resultsOf, scopedName } from '../model.js';
import { builtIn } from './built-ins.js';
import { declaredName, type Messages } from './messages.js';
import { byPrecedence, Names, pascalCase } from './names.js';
import { RESERVED } from './reserved-words.js';
import { type Field, type Message, ROLL_CALL, type Rpc, type Service } from './schema.js';

/** The full names of the messages that a method's exceptions became. */
type ExceptionNames = (method: Method) => string[];

export function servicesOf(declaration: Interface, messages: Messages, raisedBy: ExceptionNames): Service[] {
  const isHeard = ({ kind }: Method): boolean => kind === 'notify' || kind === 'solres';
  const service = (suffix: string, summary: string, methods: readonly Method[]): Service => {
    const stem = declaredName(declaration) + suffix;
    const name = `${messages.names.claim(stem, (each) => [`${each}Service`])}Service`;
    const doc = paragraphs(declaration.doc, [summary]);
    return { name, package: messages.home, doc, declaration, rpcs: rpcsOf(name, methods, messages, raisedBy) };
  };
  const name = scopedName(declaration);
  const [called, heard] = [declaration.methods.filter((each) => !isHeard(each)), declaration.methods.filter(isHeard)];
  const calls = service('', `Clients of ${name} call this on their agent, and a server implements it.`, called);
  if (heard.length === 0) return [calls];
  return [
    calls,
    service('Listener', `A server of ${name} calls this on its agent, and listeners implement it.`, heard),
  ];
}

function rpcsOf(service: string, methods: readonly Method[], messages: Messages, raisedBy: ExceptionNames): Rpc[] {
  const names = new Names(RESERVED.rpc, 'Call');
  const isFree = (stem: string): boolean => ['Request', 'Response'].every((end) => messages.names.isFree(stem + end));
  /** buf allows two names for the messages of an rpc, and wants no two rpcs to share one. */
  function claim(wanted: string): { name: string; request: string; response: string } {
    const name = names.claim(
      wanted,
      // With those of its asynchronous forms in C++.
      (each) => [each, `Async${each}`, `PrepareAsync${each}`],
      (each) => isFree(each) || isFree(service + each),
    );
    const stem = isFree(name) ? name : service + name;
    return { name, request: messages.names.claim(`${stem}Request`), response: messages.names.claim(`${stem}Response`) };
  }

  const ranked = byPrecedence(methods.map((method) => ({ method, key: method.name, wanted: pascalCase(method.name) })));
  const claimed = new Map(ranked.map(({ method, wanted }) => [method, claim(wanted)]));
  return methods.flatMap((method): Rpc[] => {
    const own = claimed.get(method);
    if (!own) return [];
    const rollCall = method.kind === 'solres' ? claim(`${own.name}All`) : undefined;
    const request = messages.record(own.request, [], inputsOf(method));
    const response = messages.record(own.response, [], resultsOf(method));
    const notes = notesOn(method, raisedBy(method));
    if (rollCall) notes.unshift(`One listener's answer. The server asks through ${rollCall.name}.`);
    const rpc = { name: own.name, doc: paragraphs(method.doc, notes), method, isRollCall: false, request, response };
    if (!rollCall) return [rpc];
    return [
      rpc,
      {
        name: rollCall.name,
        doc: [`Calls ${own.name} on every listener. The agent implements this, and listeners do not.`],
        method,
        isRollCall: true,
        request: messages.record(rollCall.request, [], inputsOf(method)),
        response: messages.message(rollCall.response, [], 'record', () => rollCallFields(response)),
      },
    ];
  });
}

function rollCallFields(answer: Message): Field[] {
  const fields = [
    { name: 'device', form: 'single', element: { kind: 'scalar', name: 'string' }, remark: 'Who answered or failed' },
    { name: 'answer', form: 'case', element: answer },
    { name: 'failure', form: 'case', element: builtIn('CallFailure') },
    { name: 'summary', form: 'case', element: builtIn('RollCallSummary'), remark: 'In the last message' },
  ] as const;
  return fields.map((field) => ({ ...field, key: field.name, number: ROLL_CALL[field.name] }));
}

function notesOn({ kind, leaseMs, priority }: Method, raises: readonly string[]): string[] {
  return [
    ...(kind === 'oneway' || kind === 'notify' ? ['One-way: the response says only that the call is stored.'] : []),
    ...(leaseMs === undefined ? [] : [`By default a call may wait ${formatDuration(leaseMs)} to start.`]),
    ...(priority === undefined ? [] : [`By default a call has the priority ${priority}.`]),
    ...(raises.length === 0 ? [] : [`May fail with ${raises.join(' or ')} in the status details.`]),
  ];
}

function paragraphs(first: Doc, second: Doc): Doc {
  return first.length > 0 && second.length > 0 ? [...first, '', ...second] : [...first, ...second];
}

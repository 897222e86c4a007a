// One call of a program to the agent, as the agent's services see it.
import {
  create,
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from '@bufbuild/protobuf';
import { invalid, messageOf } from '../../shared/base/errors.js';
import { MAX_DEPTH } from '../../shared/protocol/values/format.js';
import type { TermName, Terms } from './metadata.js';

/** Each level of a value takes two messages. */
export const READING = { recursionLimit: 2 * MAX_DEPTH + 10 } as const;

export interface Rpc {
  readonly terms: Terms;
  /** A little less than is left until its deadline, so that the device's own error, which says why, gets there first. */
  readonly timeoutMs: number | undefined;
  /** It came over a Unix socket, and so from a process with the agent's own rights. */
  readonly isOwners: boolean;
  /** Fires when nobody waits for the answer any more. */
  readonly abandoned: AbortSignal;
  /** Fires if the program cancelled or its deadline passed: not if it died, nor while another waits on the same key. */
  readonly givenUp: AbortSignal;
  /** Like `givenUp`, but only if the call has no deadline, since only then is it certain that the program cancelled. */
  readonly cancelled: AbortSignal;
  /** It was abandoned by the loss of its connection. */
  readonly hasDied: boolean;
}

export interface Outlet<Response> {
  /** The program has yet to read what was written. */
  readonly isFull: boolean;
  /** `written` is called once the message has left this process, if it does. */
  write(response: Response, written?: () => void): void;
  /** Resolves once it is not full, or is abandoned. */
  room(): Promise<void>;
}

interface RouteBase {
  readonly path: string;
  readonly terms: readonly TermName[];
}

/** A handler runs in its call's turn, so it must make the device's call before it awaits anything. */
export type Route = RouteBase &
  (
    | { readonly type: 'unary'; handle(request: Uint8Array, rpc: Rpc): Promise<Uint8Array> }
    | { readonly type: 'serverStream'; handle(request: Uint8Array, rpc: Rpc, out: Outlet<Uint8Array>): Promise<void> }
  );

type MethodOf<Kind, Input, Output> = DescMethod & { methodKind: Kind; input: Input; output: Output };

export function unary<Input extends DescMessage, Output extends DescMessage>(
  method: MethodOf<'unary', Input, Output>,
  handle: (request: MessageShape<Input>, rpc: Rpc) => Promise<MessageInitShape<Output> | void>,
  terms: readonly TermName[] = [],
): Route {
  return {
    path: pathOf(method),
    terms,
    type: 'unary',
    handle: async (bytes, rpc) =>
      encode<Output>(method.output, (await handle(decode<Input>(method.input, bytes), rpc)) ?? undefined),
  };
}

export function streaming<Input extends DescMessage, Output extends DescMessage>(
  method: MethodOf<'server_streaming', Input, Output>,
  handle: (request: MessageShape<Input>, rpc: Rpc, out: Outlet<MessageInitShape<Output>>) => Promise<void>,
): Route {
  return {
    path: pathOf(method),
    terms: [],
    type: 'serverStream',
    handle: async (bytes, rpc, out) =>
      handle(decode<Input>(method.input, bytes), rpc, {
        get isFull() {
          return out.isFull;
        },
        write: (response, written) => out.write(encode<Output>(method.output, response), written),
        room: () => out.room(),
      }),
  };
}

/** Writes the items no faster than the program reads them. */
export async function pour<Item, Response>(
  items: Iterable<Item> | AsyncIterable<Item>,
  { abandoned }: Rpc,
  out: Outlet<Response>,
  responseOf: (item: Item) => Response,
): Promise<void> {
  for await (const item of items) {
    if (abandoned.aborted) return;
    out.write(responseOf(item));
    await out.room();
  }
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) =>
    signal.aborted ? resolve() : signal.addEventListener('abort', () => resolve(), { once: true }),
  );
}

/** Proto3 cannot tell an empty text, or 0, from none. */
export function given<Field extends string | number>(field: Field): Field | undefined {
  return field === '' || field === 0 ? undefined : field;
}

function pathOf({ parent, name }: DescMethod): string {
  return `/${parent.typeName}/${name}`;
}

function decode<Input extends DescMessage>(schema: Input, bytes: Uint8Array): MessageShape<Input> {
  try {
    return fromBinary(schema, bytes, READING);
  } catch (error) {
    throw invalid(`The request is no ${schema.name}: ${messageOf(error)}`);
  }
}

function encode<Output extends DescMessage>(schema: Output, fields: MessageInitShape<Output> | undefined): Uint8Array {
  return toBinary(schema, create(schema, fields));
}

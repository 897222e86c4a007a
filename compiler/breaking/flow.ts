// Follows values from a sender of one version to a reader of the other, through every type that they hold.
import { MultiMap } from '../../shared/base/collections.js';
import type { Declaration, Field, Type, TypeDeclaration, Union } from '../model.js';
import {
  breaking,
  compareScalars,
  contrast,
  type Fault,
  mayNotFit,
  otherThan,
  type PlacedFault,
  selections,
  type Version,
  warning,
} from './faults.js';

/** A field, a parameter or a member, or a part of one. */
export interface Slot extends Pick<Field, 'name' | 'type' | 'span' | 'optional' | 'defaultValue'> {
  readonly bits?: number;
}

interface Step {
  readonly sent: Slot;
  readonly read: Slot;
  readonly path: string;
}

type Pairs = MultiMap<TypeDeclaration, TypeDeclaration>;

/** All that senders of one version send to readers of the other. */
export class Flow {
  /** The sender's declarations that some comparison has reached. */
  readonly reached = new Set<Declaration>();
  /** The pairs that hold no fault, however deep. Without this, each method would walk all the types again. */
  readonly #sound: Pairs = new MultiMap();
  #seen: [TypeDeclaration, TypeDeclaration][] = [];
  #open: Pairs = new MultiMap();
  #steps: Step[] = [];
  #faults: PlacedFault[] = [];

  constructor(readonly sender: Version) {}

  /** Each fault comes once, under the shortest path that leads to it. */
  compare(sent: readonly Slot[], read: readonly Slot[]): PlacedFault[] {
    this.#open = new MultiMap();
    const faults = this.compareOnce(sent, read);
    if (faults.length === 0) for (const [from, to] of this.#seen) this.#sound.add(from, to);
    return faults;
  }

  /** Leaves out the declarations that have been compared since the last `compare`. */
  compareOnce(sent: readonly Slot[], read: readonly Slot[]): PlacedFault[] {
    [this.#seen, this.#steps, this.#faults] = [[], [], []];
    this.#fields(sent, read, '');
    // A queue and not recursion, since a chain of declarations may be of any length.
    for (const step of this.#steps) this.#step(step);
    return this.#faults;
  }

  #fields(sent: readonly Slot[], read: readonly Slot[], path: string): void {
    const unread = new Map(sent.map((slot) => [slot.name, slot]));
    const reader = otherThan(this.sender);
    for (const to of read) {
      const from = unread.get(to.name);
      unread.delete(to.name);
      const step = { sent: from ?? to, read: to, path: within(path, to.name) };
      if (from) this.#steps.push(step);
      if (mayBeLeftOut(to) || (from && !from.optional)) continue;
      const sends = from ? 'may leave it out' : 'does not send it';
      const remedy = this.sender === 'old' ? 'Make it @optional, or give it a @default' : 'Keep sending it';
      const problem = `is required by the ${reader} version, and the ${this.sender} one ${sends}. ${remedy}.`;
      this.#report(step, breaking('missing-field', problem));
    }
    if (this.sender === 'new') return;
    // The removal of a required field shows in the other direction.
    for (const from of [...unread.values()].filter(mayBeLeftOut)) {
      const step = { sent: from, read: from, path: within(path, from.name) };
      this.#report(
        step,
        warning('ignored-field', 'is no longer declared, so what the old version sends in it is lost.'),
      );
    }
  }

  #step(step: Step): void {
    const [sentAlias, readAlias] = [typedefOf(step.sent.type), typedefOf(step.read.type)];
    if (sentAlias && readAlias && !this.#isNew(sentAlias, readAlias)) return;
    const [from, to] = [unwrap(step.sent.type, this.reached), unwrap(step.read.type)];
    const sent = { type: from.type, bits: step.sent.bits };
    const read = { type: to.type, bits: step.read.bits };
    if (from.type.kind === 'unusable' || to.type.kind === 'any') return;
    if (from.mayBeNull && !to.mayBeNull) {
      this.#report(step, breaking('may-be-null', `may be null, which the ${otherThan(this.sender)} version refuses.`));
    }
    const [a, b] = [from.type, to.type];
    if ((a.kind === 'sequence' || a.kind === 'array') && (b.kind === 'sequence' || b.kind === 'array')) {
      if (!lengthsFit(a, b)) this.#report(step, mayNotFit(sent, read, this.sender));
      this.#part(step, a.element, b.element, '[]');
    } else if (a.kind === 'map' && b.kind === 'map') {
      if (!lengthsFit(a, b)) this.#report(step, mayNotFit(sent, read, this.sender));
      this.#part(step, a.key, b.key, '.keys()[]');
      this.#part(step, a.value, b.value, '.values()[]');
    } else if (b.kind === 'unusable') {
      this.#report(step, breaking('changed-type', `${contrast(sent, read, this.sender)}, which is ${b.reason}.`));
    } else if (a.kind !== 'named' || b.kind !== 'named' || !this.#compound(a.declaration, b.declaration, step)) {
      this.#report(step, compareScalars(sent, read, this.sender));
    }
  }

  /** False unless both are records or both are unions. Their names do not travel, and so do not matter. */
  #compound(from: TypeDeclaration, to: TypeDeclaration, step: Step): boolean {
    if ('fields' in from && 'fields' in to) {
      if (this.#isNew(from, to)) this.#fields(from.fields, to.fields, step.path);
    } else if (from.kind === 'union' && to.kind === 'union') {
      if (this.#isNew(from, to)) this.#union(from, to, step.path);
    } else return false;
    return true;
  }

  #union(from: Union, to: Union, path: string): void {
    const whole = (union: Union): Slot => ({ name: union.name, span: union.span, type: union.discriminator });
    this.#steps.push({ sent: whole(from), read: whole(to), path: within(path, 'discriminator') });
    for (const { sent, read, fault } of selections(from, to, this.sender)) {
      if (fault) this.#report({ sent: sent ?? whole(from), read: read ?? whole(to), path }, fault);
      else if (sent && read) this.#steps.push({ sent, read, path: within(path, sent.name) });
    }
  }

  #isNew(from: TypeDeclaration, to: TypeDeclaration): boolean {
    if (this.#sound.get(from).has(to) || this.#open.get(from).has(to)) return false;
    this.#open.add(from, to);
    this.#seen.push([from, to]);
    return true;
  }

  #part({ sent, read, path }: Step, from: Type, to: Type, suffix: string): void {
    this.#steps.push({ sent: { ...sent, type: from }, read: { ...read, type: to }, path: path + suffix });
  }

  #report({ sent, read, path }: Step, fault: Fault | undefined): void {
    const { span } = this.sender === 'new' ? sent : read;
    if (fault) this.#faults.push({ ...fault, path, span });
  }
}

/** A sender writes a default in, so only a reader does without such a field. */
function mayBeLeftOut({ optional, defaultValue }: Slot): boolean {
  return optional === true || defaultValue !== undefined;
}

function typedefOf(type: Type): TypeDeclaration | undefined {
  return type.kind === 'named' && type.declaration.kind === 'typedef' ? type.declaration : undefined;
}

type Collection = Extract<Type, { kind: 'sequence' | 'array' | 'map' }>;

function lengthsFit(sent: Collection, read: Collection): boolean {
  if (read.kind === 'array') return sent.kind === 'array' && sent.length === read.length;
  return (sent.kind === 'array' ? sent.length : (sent.bound ?? Infinity)) <= (read.bound ?? Infinity);
}

export function within(path: string, name: string): string {
  return path === '' ? name : `${path}.${name}`;
}

/** Sees through typedefs and boxes, and notes the declarations on the way in `passed`. */
function unwrap(declared: Type, passed?: Set<Declaration>): { type: Type; mayBeNull: boolean } {
  let [type, mayBeNull] = [declared, false];
  for (;;) {
    if (type.kind === 'named') passed?.add(type.declaration);
    if (type.kind === 'nullable') [type, mayBeNull] = [type.element, true];
    else if (type.kind === 'named' && type.declaration.kind === 'typedef') type = type.declaration.type;
    else return { type, mayBeNull: mayBeNull || type.kind === 'object' };
  }
}

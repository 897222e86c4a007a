// What a reader is looking at stands in the address, like #calls?view=failed&call=3.17, so that it can be passed on.

import { type ComponentChildren, createContext, type JSX } from 'preact';
import { useContext, useEffect, useState } from 'preact/hooks';

interface Keys {
  /** `call` is a flow and a number in it, and `to` the receiver whose way is drawn. */
  calls: 'view' | 'find' | 'workload' | 'call' | 'to';
  /** `at` is the marked moment, and `centre` the one in the middle of the view, in milliseconds. */
  timeline: 'find' | 'zoom' | 'at' | 'centre';
}
type Section = keyof Keys;
/** The keys come from an address, so any may be missing or hold nonsense. */
export type Place<Name extends Section> = Partial<Record<Keys[Name] | 'run', string>>;

/** Tells this run from others, whose calls have the same numbers. */
export const Run = createContext('');

/** Safari refuses to change the address more than 100 times in 10 s. */
const ADDRESS_DELAY_MS = 120;

function addressOf<Name extends Section>(section: Name, place: Place<Name>, run: string): string {
  const given = Object.entries<string | undefined>(place).flatMap(([key, value]) =>
    value && key !== 'run' ? [[key, value]] : [],
  );
  return `#${section}?${new URLSearchParams([...given, ['run', run]]).toString()}`;
}

function placeIn(section: Section): Record<string, string> | undefined {
  const [name, ...query] = location.hash.slice(1).split('?');
  return name === section ? Object.fromEntries(new URLSearchParams(query.join('?'))) : undefined;
}

/** A section's place, and how to change a part of it. An address that names the section also scrolls to it. */
export function usePlace<Name extends Section>(section: Name): [Place<Name>, (change: Place<Name>) => void] {
  const run = useContext(Run);
  const [{ place, by }, setState] = useState<{ place: Place<Section>; by: 'nobody' | 'address' | 'reader' }>(() => {
    const place = placeIn(section);
    return { place: place ?? {}, by: place === undefined ? 'nobody' : 'address' };
  });
  useEffect(() => {
    const follow = (): void => {
      const place = placeIn(section);
      if (place !== undefined) setState({ place, by: 'address' });
    };
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, [section]);
  useEffect(() => {
    if (by === 'address') document.getElementById(section)?.closest('section')?.scrollIntoView();
    if (by !== 'reader') return undefined;
    const before = location.hash;
    const write = (): void => {
      if (location.hash === before) history.replaceState(null, '', addressOf<Section>(section, place, run));
    };
    const timer = setTimeout(write, ADDRESS_DELAY_MS);
    return () => clearTimeout(timer);
  }, [section, place, by, run]);
  return [place, (change) => setState((state) => ({ place: { ...state.place, ...change, run }, by: 'reader' }))];
}

interface Target<Name extends Section> {
  readonly section: Name;
  readonly place: Place<Name>;
  readonly children: ComponentChildren;
}

export function Link<Name extends Section>({ section, place, children }: Target<Name>): JSX.Element {
  const href = addressOf(section, place, useContext(Run));
  // The browser says nothing of a link to the address that it already has.
  const again = (): void => void (location.hash === href && dispatchEvent(new HashChangeEvent('hashchange')));
  return (
    <a href={href} onClick={again}>
      {children}
    </a>
  );
}

/** Where the clipboard is not to be had, the link is still in the address bar. */
export function CopyLink<Name extends Section>({ section, place, children }: Target<Name>): JSX.Element {
  const href = addressOf(section, place, useContext(Run));
  const [done, setDone] = useState<{ href: string; words: string }>();
  const copy = async (): Promise<void> => {
    history.replaceState(null, '', href);
    try {
      await navigator.clipboard.writeText(location.href);
      setDone({ href, words: 'Copied' });
    } catch {
      setDone({ href, words: 'Copy it from the address bar' });
    }
  };
  const click = (event: Event): void => {
    event.preventDefault();
    void copy();
  };
  return (
    <a href={href} onClick={click} aria-live="polite">
      {done?.href === href ? done.words : children}
    </a>
  );
}

export function OtherRun({ run }: { run: string | undefined }): JSX.Element | null {
  const here = useContext(Run);
  if (run === undefined || run === here) return null;
  return <p class="note bad">This link was made in the report of another run, so it may show something else here.</p>;
}

import { shorten, type Candidate, type Parameters } from './candidate.js';
import { familyOf, type Pattern } from './template.js';

// A term is one fact about a tuple, as a string. A tuple that matches a pattern has every one of the pattern's terms,
// so any of them narrows a search. The converse need not hold: the indexes leave the last word to `matches`.

function valueTerm(to: string, name: string, key: string): string {
  return shorten(`${to} =${key}${name}`);
}

function typeTerm(to: string, name: string, type: string): string {
  return shorten(`${to} :${familyOf(type)}:${name}`);
}

function senderTerm(to: string, from: string): string {
  return `${to} <${from}`;
}

function schemaTerm(to: string, parameters: Parameters): string {
  const parts = [...parameters].map(([name, { type }]) => `${name}:${familyOf(type)}`);
  return shorten(`${to} (${parts.sort().join()})`);
}

export function termsOfCandidate({ to, from, parameters }: Candidate): string[] {
  const terms = [to, senderTerm(to, from), schemaTerm(to, parameters)];
  for (const [name, { type, key = '' }] of parameters) terms.push(valueTerm(to, name, key), typeTerm(to, name, type));
  return terms;
}

/** At least one term, with those first that are likely to be rarest. */
export function termsOfPattern({ to, from, open, parameters }: Pattern): string[] {
  const terms: string[] = [];
  for (const [name, { key }] of parameters) if (key !== undefined) terms.push(valueTerm(to, name, key));
  if (from !== undefined) terms.push(senderTerm(to, from));
  if (open) {
    for (const [name, { type, key }] of parameters) if (key === undefined) terms.push(typeTerm(to, name, type));
  } else if (parameters.size > 0) {
    terms.push(schemaTerm(to, parameters));
  }
  return terms.length > 0 ? terms : [to];
}

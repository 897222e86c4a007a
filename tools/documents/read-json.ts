import { invalid, messageOf } from '../../shared/base/errors.js';
import { type Json, JsonNumber, parseJson } from '../../shared/protocol/json/json-text.js';
import { type DocumentBudget, type DocumentNode, numberOf, wellFormed } from './nodes.js';

/** The name of what has no key: an element of an array that is itself in an array, or at the top. */
const ITEM = 'item';

export function readJson(text: string, budget: DocumentBudget): DocumentNode[] {
  const json = parsed(text, budget.file);
  return json instanceof Map ? childrenOf(json, 1, budget) : nodesOf(ITEM, json, 1, budget);
}

function parsed(text: string, file: string): Json {
  try {
    return parseJson(text, file);
  } catch (thrown) {
    // The parser's remedy for NaN is a tag, which in a document would be one more object.
    throw invalid(messageOf(thrown).replace(/as \{"\$double": "\w+"\}\.$/, 'as null or as a string.'));
  }
}

function childrenOf(parent: Json[] | Map<string, Json>, depth: number, budget: DocumentBudget): DocumentNode[] {
  if (Array.isArray(parent)) return nodesOf(ITEM, parent, depth, budget);
  return [...parent].flatMap(([key, json]) => nodesOf(wellFormed(key), json, depth, budget));
}

/** An array repeats its key, and null is absent. */
function nodesOf(name: string, json: Json, depth: number, budget: DocumentBudget): DocumentNode[] {
  return (Array.isArray(json) ? json : [json]).flatMap((each) => {
    if (each === null) return [];
    budget.enter(depth);
    const node = nodeOf(name, each, depth, budget);
    budget.addNode(name.length + node.text.length);
    for (const run of node.texts) budget.addNode(run.length);
    return [node];
  });
}

function nodeOf(name: string, json: Exclude<Json, null>, depth: number, budget: DocumentBudget): DocumentNode {
  if (json instanceof Map || Array.isArray(json)) {
    const children = childrenOf(json, depth + 1, budget);
    const text = children.map((child) => child.text).join('');
    return { name, text, number: numberOf(text), value: undefined, attributes: [], children, texts: [] };
  }
  const text = json instanceof JsonNumber ? json.text : wellFormed(String(json));
  const number = json instanceof JsonNumber ? Number(text) : numberOf(text);
  const value = json instanceof JsonNumber ? json.closest : typeof json === 'string' ? text : json;
  return { name, text, number, value, attributes: [], children: [], texts: text === '' ? [] : [text] };
}

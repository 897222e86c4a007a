/// <reference types="node" preserve="true" />
export { documentOf, fromJson, fromXml, type PublishedDocument } from './event.js';
export { compileXPath, xpath, type XPathOptions, type XPathValue } from './xpath/xpath.js';

import { platform } from '#platform';

/** File systems allow 255 bytes. The rest is room for what makes a name unique. */
const NAME_BYTES = 224;
const NUMBERED_NAMES = 100;
/** Separators, what Windows and FAT refuse, and what would hide or disguise the rest of a name. */
const UNSAFE = /[/\\:*?"<>|\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;
/** Windows takes these for devices in every directory, whatever their extension. */
const DEVICE = /^(?:con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[\d¹²³]) *(?:\.|$)/i;

/**
 * What a sender's name becomes: one ordinary entry of the directory, the same on every system. It starts with no dot,
 * which would hide it and is how programs' settings are named, and with no dash, which a command would take for a flag.
 */
export function safeName(name: string): string {
  const plain = name.toWellFormed().replace(UNSAFE, '_');
  const [stem, extension] = splitExtension(plain.replace(/^[.\s-]|[.\s]$/g, '_') || '_');
  const room = platform.allocate(NAME_BYTES - platform.utf8Length(extension));
  const length = platform.writeUtf8(stem, room, 0, room.length);
  const short = (platform.toText(room, 'utf8', 0, length) + extension).replace(/[.\s]$/, '_');
  return DEVICE.test(short) ? `_${short}` : short;
}

/** The names to try in turn: `day.log`, `day-2.log`, and so on. `unique` ends the search in a crowded directory. */
export function* namesFor(name: string, unique: string): Generator<string> {
  const [stem, extension] = splitExtension(name);
  yield name;
  for (let number = 2; number <= NUMBERED_NAMES; number++) yield `${stem}-${number}${extension}`;
  yield `${stem}-${unique}${extension}`;
}

function splitExtension(name: string): [stem: string, extension: string] {
  const [extension = ''] = /(?<=.)(?:\.tar)?\.\w{1,16}$/.exec(name) ?? [];
  return [name.slice(0, name.length - extension.length), extension];
}

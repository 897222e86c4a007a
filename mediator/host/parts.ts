export interface Part {
  close(): Promise<void> | void;
}

export interface Parts {
  readonly keep: <Kept extends Part>(part: Kept) => Kept;
  /** Closes the newest first, and all of them even if one fails. */
  readonly close: () => Promise<void>;
}

export function gatherParts(): Parts {
  const parts: Part[] = [];
  let closing: Promise<void> | undefined;
  return {
    keep: (part) => {
      parts.push(part);
      return part;
    },
    close: () => (closing ??= closeAll(parts)),
  };
}

async function closeAll(parts: Part[]): Promise<void> {
  try {
    await parts.pop()?.close();
  } finally {
    if (parts.length > 0) await closeAll(parts);
  }
}

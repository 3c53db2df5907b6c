// A browser reports an MP4 that is cut short, but loops such a WebM with no word.

const EBML = 0x1a45dfa3;
const SEGMENT = 0x18538067;
const HEAD_BYTES = 256;

/** Whether `file` is a WebM that is shorter than its header says. */
export async function isCutShort(file) {
  try {
    const head = new DataView(await file.slice(0, HEAD_BYTES).arrayBuffer());
    return endOf(head, endOf(head, 0, EBML), SEGMENT) > file.size;
  } catch {
    return false; // it cannot be told
  }
}

/** Throws unless the element at `start` has that `id` and gives its size, as a live recording's does not. */
function endOf(head, start, id) {
  const first = head.getUint8(start + 4);
  const width = Math.clz32(first) - 23;
  let size = BigInt(first & (0xff >> width));
  for (let index = 1; index < width; index++) size = (size << 8n) | BigInt(head.getUint8(start + 4 + index));
  if (head.getUint32(start) !== id || size === (1n << BigInt(7 * width)) - 1n) throw new RangeError("no such element of a known size");
  return start + 4 + width + Number(size);
}

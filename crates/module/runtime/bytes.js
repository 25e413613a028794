// Reading a download's bytes, and checking them.

/**
 * Reads a response into buffers that it is lent. Not every engine's streams can, and then it copies.
 * @param {Response} response
 * @returns {(target: Uint8Array<ArrayBuffer>) => Promise<Uint8Array<ArrayBuffer>>} the part filled, empty at the end
 */
export function reader(response) {
  const body = /** @type {ReadableStream} */ (response.body);
  try {
    const direct = body.getReader({ mode: 'byob' });
    return async (target) => (await direct.read(target)).value ?? new Uint8Array();
  } catch {
    const chunks = body.getReader();
    let rest = new Uint8Array();
    return async (target) => {
      if (!rest.length) rest = (await chunks.read()).value ?? rest;
      const count = Math.min(rest.length, target.length);
      target.set(rest.subarray(0, count));
      rest = rest.subarray(count);
      return target.subarray(0, count);
    };
  }
}

/** For each of the four bytes of a word, what each of its values adds to a CRC-32. */
const CRC_TABLE = new Int32Array(1024).map((_, index) => {
  let remainder = index & 255;
  for (let bit = -8; bit < (index >> 8) * 8; bit++) remainder = (remainder >>> 1) ^ (remainder & 1 ? 0xedb88320 : 0);
  return remainder;
});

/**
 * Continues a CRC-32.
 * @param {number} checksum
 * @param {Uint8Array} bytes
 */
export function crc32(checksum, bytes) {
  const words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let [sum, at] = [~checksum, 0];
  for (; at + 4 <= bytes.length; at += 4) {
    sum ^= words.getInt32(at, true);
    const low = CRC_TABLE[768 + (sum & 255)] ^ CRC_TABLE[512 + ((sum >> 8) & 255)];
    sum = low ^ CRC_TABLE[256 + ((sum >> 16) & 255)] ^ CRC_TABLE[sum >>> 24];
  }
  for (; at < bytes.length; at++) sum = (sum >>> 8) ^ CRC_TABLE[(sum ^ bytes[at]) & 255];
  return ~sum >>> 0;
}

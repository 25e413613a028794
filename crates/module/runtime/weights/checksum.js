// XXH32 with a seed of 0, over bytes that arrive in pieces. In JavaScript it is several times as fast as a CRC.

const PRIME_1 = 0x9e3779b1 | 0;
const PRIME_2 = 0x85ebca77 | 0;
const PRIME_3 = 0xc2b2ae3d | 0;
const PRIME_4 = 0x27d4eb2f;
const PRIME_5 = 0x165667b1;

/** A stripe has a word for each of four lanes. */
const STRIPE_BYTES = 16;

/** @type {(word: number, bits: number) => number} */
const rotateLeft = (word, bits) => (word << bits) | (word >>> (32 - bits));

/** @type {(lane: number, word: number) => number} */
const absorb = (lane, word) => Math.imul(rotateLeft((lane + Math.imul(word, PRIME_2)) | 0, 13), PRIME_1);

/**
 * @param {Int32Array} lanes
 * @param {Uint8Array} stripes
 */
function absorbStripes(lanes, stripes) {
  const words = new DataView(stripes.buffer, stripes.byteOffset, stripes.length);
  const end = stripes.length;
  let first = lanes[0];
  let second = lanes[1];
  let third = lanes[2];
  let fourth = lanes[3];
  for (let at = 0; at < end; at += STRIPE_BYTES) {
    first = absorb(first, words.getInt32(at, true));
    second = absorb(second, words.getInt32(at + 4, true));
    third = absorb(third, words.getInt32(at + 8, true));
    fourth = absorb(fourth, words.getInt32(at + 12, true));
  }
  lanes.set([first, second, third, fourth]);
}

export class Checksum {
  #lanes = Int32Array.of(PRIME_1 + PRIME_2, PRIME_2, 0, -PRIME_1);
  /** The start of a stripe that is not whole yet. */
  #partial = new Uint8Array(STRIPE_BYTES);
  #length = 0;

  /** @param {Uint8Array} bytes */
  update(bytes) {
    const held = this.#length % STRIPE_BYTES;
    const completing = bytes.subarray(0, held && STRIPE_BYTES - held);
    this.#partial.set(completing, held);
    if (held + completing.length === STRIPE_BYTES) absorbStripes(this.#lanes, this.#partial);

    const rest = bytes.subarray(completing.length);
    const whole = rest.length - (rest.length % STRIPE_BYTES);
    absorbStripes(this.#lanes, rest.subarray(0, whole));
    this.#partial.set(rest.subarray(whole));
    this.#length += bytes.length;
  }

  digest() {
    const merged = [1, 7, 12, 18].reduce((sum, bits, lane) => sum + rotateLeft(this.#lanes[lane], bits), 0);
    let hash = (this.#length < STRIPE_BYTES ? PRIME_5 : merged) + this.#length;

    const tail = new DataView(this.#partial.buffer, 0, this.#length % STRIPE_BYTES);
    let at = 0;
    for (; at + 4 <= tail.byteLength; at += 4) {
      hash = Math.imul(rotateLeft(hash + Math.imul(tail.getInt32(at, true), PRIME_3), 17), PRIME_4);
    }
    for (; at < tail.byteLength; at++) {
      hash = Math.imul(rotateLeft(hash + Math.imul(tail.getUint8(at), PRIME_5), 11), PRIME_1);
    }

    hash = Math.imul(hash ^ (hash >>> 15), PRIME_2);
    hash = Math.imul(hash ^ (hash >>> 13), PRIME_3);
    return (hash ^ (hash >>> 16)) >>> 0;
  }
}

// Floats as their bits. WGSL lets a compiler assume that no float is NaN or infinite, and regroup any sum, so
// whatever must hold is done on integers.

const SIGN = 0x80000000u;
const INFINITY = 0x7f800000u;
const NAN = 0x7fc00000u;
const ONE = 0x3f800000u;

// No compiler knows that the argument is 0, so none can turn a test of the bits back into a test of the float.
fn bits(x: f32) -> u32 {
  return bitcast<u32>(x) ^ arguments.zero;
}

fn from_bits(word: u32) -> f32 {
  return bitcast<f32>(word | arguments.zero);
}

// The same number, which later arithmetic can neither fuse with nor regroup.
fn rounded(x: f32) -> f32 {
  return from_bits(bitcast<u32>(x));
}

fn magnitude(x: f32) -> u32 {
  return bits(x) & ~SIGN;
}

fn sign_bit(x: f32) -> u32 {
  return bits(x) & SIGN;
}

fn with_sign(x: f32, sign_word: u32) -> f32 {
  return from_bits(magnitude(x) | sign_word);
}

fn is_nan(x: f32) -> bool {
  return magnitude(x) > INFINITY;
}

fn is_infinite(x: f32) -> bool {
  return magnitude(x) == INFINITY;
}

fn is_finite(x: f32) -> bool {
  return magnitude(x) < INFINITY;
}

// An integer that sorts as the float does. The two zeros are equal, and NaN is above everything.
fn order(x: f32) -> i32 {
  let size = i32(magnitude(x));
  return select(select(size, -size, sign_bit(x) != 0u), i32(NAN), is_nan(x));
}

// `significand * 2^exponent`, with the significand from 2^23 up to 2^24.
struct Parts {
  significand: u32,
  exponent: i32,
}

// For a finite number that is not 0.
fn split(x: f32) -> Parts {
  let biased = i32(magnitude(x) >> 23u);
  let significand = (bits(x) & 0x7fffffu) | select(0x800000u, 0u, biased == 0);
  let shift = countLeadingZeros(significand) - 8u;
  return Parts(significand << shift, max(biased, 1) - 150 - i32(shift));
}

// Drops from 1 to 31 low bits of a number under 2^31, with ties to even.
fn round_off(value: u32, dropped: u32) -> u32 {
  let is_odd = (value >> dropped) & 1u;
  return (value + (1u << (dropped - 1u)) - 1u + is_odd) >> dropped;
}

// The float nearest to `significand * 2^exponent`, which may be subnormal or infinite.
fn compose(sign_word: u32, significand: u32, exponent: i32) -> f32 {
  let zeros = countLeadingZeros(significand);
  let biased = exponent + 158 - i32(zeros);
  if significand == 0u || biased < -23 {
    return from_bits(sign_word);
  }
  let top = significand << zeros;
  let fraction = round_off((top >> 1u) | (top & 1u), u32(max(8 - biased, 7)));
  return from_bits(sign_word | min((u32(clamp(biased - 1, 0, 255)) << 23u) + fraction, INFINITY));
}

// `x * 2^power`, for a finite number.
fn scaled(x: f32, power: i32) -> f32 {
  let biased = i32(magnitude(x) >> 23u);
  if biased > 0 && biased + power > 0 && biased + power < 255 {
    return from_bits(bits(x) + (bitcast<u32>(power) << 23u));
  }
  let parts = split(x);
  return compose(sign_bit(x), parts.significand, parts.exponent + power);
}

// Elements of under 32 bits, which WGSL has no types for. Its `unpack2x16float` may drop subnormals and infinities.

// Where an element lies in its word.
fn byte_shift(index: i32) -> u32 {
  return u32(index & 3) * 8u;
}

fn half_shift(index: i32) -> u32 {
  return u32(index & 1) * 16u;
}

fn byte_at(word: u32, index: i32) -> u32 {
  return word >> byte_shift(index);
}

fn half_at(word: u32, index: i32) -> u32 {
  return word >> half_shift(index);
}

fn bytes_of(word: u32) -> vec4u {
  return (vec4u(word) >> vec4u(0u, 8u, 16u, 24u)) & vec4u(0xffu);
}

fn halves_of(words: vec2u) -> vec4u {
  return (words.xxyy >> vec4u(0u, 16u, 0u, 16u)) & vec4u(0xffffu);
}

fn word_of_bytes(lanes: vec4u) -> u32 {
  let placed = (lanes & vec4u(0xffu)) << vec4u(0u, 8u, 16u, 24u);
  return placed.x | placed.y | placed.z | placed.w;
}

fn words_of_halves(lanes: vec4u) -> vec2u {
  return (lanes.xz & vec2u(0xffffu)) | (lanes.yw << vec2u(16u));
}

fn from_f16s(codes: vec4u) -> vec4f {
  let sizes = codes & vec4u(0x7fffu);
  let rebias = select(vec4u(112u << 23u), vec4u(224u << 23u), sizes >= vec4u(0x7c00u));
  let subnormal = bitcast<vec4u>(vec4f(sizes) * 0x1p-24);
  let widened = select((sizes << vec4u(13u)) + rebias, subnormal, sizes < vec4u(0x400u));
  return bitcast<vec4f>(widened | ((codes & vec4u(0x8000u)) << vec4u(16u)));
}

fn from_f16(code: u32) -> f32 {
  return from_f16s(vec4u(code)).x;
}

fn to_f16(x: f32) -> u32 {
  let size = min(magnitude(x), 0x47800000u);
  let subnormal = round_off((size & 0x7fffffu) | 0x800000u, clamp(126u - (size >> 23u), 1u, 31u));
  let finite = select(round_off(size - (112u << 23u), 13u), subnormal, size < (113u << 23u));
  return select(finite, 0x7e00u, is_nan(x)) | (sign_bit(x) >> 16u);
}

fn to_f16s(x: vec4f) -> vec4u {
  return vec4u(to_f16(x.x), to_f16(x.y), to_f16(x.z), to_f16(x.w));
}

fn from_bf16s(codes: vec4u) -> vec4f {
  return bitcast<vec4f>(codes << vec4u(16u));
}

fn from_bf16(code: u32) -> f32 {
  return from_bits(code << 16u);
}

fn to_bf16(x: f32) -> u32 {
  return select(round_off(magnitude(x), 16u) | (sign_bit(x) >> 16u), 0x7fc0u, is_nan(x));
}

fn to_bf16s(x: vec4f) -> vec4u {
  return vec4u(to_bf16(x.x), to_bf16(x.y), to_bf16(x.z), to_bf16(x.w));
}

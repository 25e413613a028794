// From one register to another. Floats truncate and saturate, NaN becomes 0, and integers round to even.

fn i32_to_i64(x: i32) -> vec2u {
  return bitcast<vec2u>(vec2i(x, x >> 31u));
}

fn u32_to_f32(x: u32) -> f32 {
  return compose(0u, x, 0);
}

fn i32_to_f32(x: i32) -> f32 {
  let word = bitcast<u32>(x);
  let size = select(word, 0u - word, x < 0);
  if size <= 0x1000000u {
    return f32(x);
  }
  return compose(word & SIGN, size, 0);
}

fn u64_to_f32(x: vec2u) -> f32 {
  let dropped = 32u - countLeadingZeros(x.y);
  let is_inexact = shift_left_u32(x.x, 32u - dropped) != 0u;
  return compose(0u, shift_right_64(x, dropped).x | u32(is_inexact), i32(dropped));
}

fn i64_to_f32(x: vec2u) -> f32 {
  return with_sign(u64_to_f32(abs_i64(x)), x.y & SIGN);
}

// Of the magnitude.
fn whole_part(x: f32) -> vec2u {
  let exponent = i32(magnitude(x) >> 23u) - 150;
  if exponent > 40 {
    return select(~vec2u(), vec2u(), is_nan(x));
  }
  let significand = (bits(x) & 0x7fffffu) | 0x800000u;
  return shift_left_64(vec2u(shift_right_u32(significand, u32(max(-exponent, 0))), 0u), u32(max(exponent, 0)));
}

fn f32_to_u64(x: f32) -> vec2u {
  return select(whole_part(x), vec2u(), sign_bit(x) != 0u);
}

fn f32_to_i64(x: f32) -> vec2u {
  let size = whole_part(x);
  let extreme = select(~vec2u(0u, SIGN), vec2u(0u, SIGN), sign_bit(x) != 0u);
  return select(negated_if(size, sign_bit(x) != 0u), extreme, is_negative(size));
}

fn f32_to_u32(x: f32) -> u32 {
  let whole = f32_to_u64(x);
  return select(0xffffffffu, whole.x, whole.y == 0u);
}

fn f32_to_i32(x: f32) -> i32 {
  if magnitude(x) < 0x4f000000u {
    return i32(x);
  }
  return select(bitcast<i32>(select(~SIGN, SIGN, sign_bit(x) != 0u)), 0, is_nan(x));
}

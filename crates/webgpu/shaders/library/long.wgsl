// 64-bit integers, as their low and high words. The sign matters only to the functions that name it.

fn add_64(a: vec2u, b: vec2u) -> vec2u {
  let low = a.x + b.x;
  return vec2u(low, a.y + b.y + u32(low < a.x));
}

fn subtract_64(a: vec2u, b: vec2u) -> vec2u {
  return vec2u(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn multiply_wide(a: u32, b: u32) -> vec2u {
  let low = (a & 0xffffu) * (b & 0xffffu);
  let first_cross = (a >> 16u) * (b & 0xffffu) + (low >> 16u);
  let second_cross = (a & 0xffffu) * (b >> 16u) + (first_cross & 0xffffu);
  return vec2u(a * b, (a >> 16u) * (b >> 16u) + (first_cross >> 16u) + (second_cross >> 16u));
}

fn multiply_64(a: vec2u, b: vec2u) -> vec2u {
  return multiply_wide(a.x, b.x) + vec2u(0u, a.x * b.y + a.y * b.x);
}

fn is_negative(a: vec2u) -> bool {
  return a.y >= SIGN;
}

fn is_zero(a: vec2u) -> bool {
  return (a.x | a.y) == 0u;
}

fn negated_if(a: vec2u, condition: bool) -> vec2u {
  return select(a, subtract_64(vec2u(), a), condition);
}

fn abs_i64(a: vec2u) -> vec2u {
  return negated_if(a, is_negative(a));
}

fn less_u64(a: vec2u, b: vec2u) -> bool {
  return a.y < b.y || (a.y == b.y && a.x < b.x);
}

fn less_i64(a: vec2u, b: vec2u) -> bool {
  return less_u64(a ^ vec2u(0u, SIGN), b ^ vec2u(0u, SIGN));
}

// Any count will do, since one that wraps below 0 shifts everything out.
fn shift_left_64(a: vec2u, count: u32) -> vec2u {
  let carried = shift_right_u32(a.x, 32u - count) | shift_left_u32(a.x, count - 32u);
  return vec2u(shift_left_u32(a.x, count), shift_left_u32(a.y, count) | carried);
}

fn shift_right_64(a: vec2u, count: u32) -> vec2u {
  let carried = shift_left_u32(a.y, 32u - count) | shift_right_u32(a.y, count - 32u);
  return vec2u(shift_right_u32(a.x, count) | carried, shift_right_u32(a.y, count));
}

fn shift_count(count: vec2u) -> u32 {
  return select(64u, min(count.x, 64u), count.y == 0u);
}

fn shift_left_u64(a: vec2u, count: vec2u) -> vec2u {
  return shift_left_64(a, shift_count(count));
}

fn shift_right_u64(a: vec2u, count: vec2u) -> vec2u {
  return shift_right_64(a, shift_count(count));
}

fn shift_left_i64(a: vec2u, count: vec2u) -> vec2u {
  return shift_left_u64(a, count);
}

fn shift_right_i64(a: vec2u, count: vec2u) -> vec2u {
  let signs = select(vec2u(), ~vec2u(), is_negative(a));
  return shift_right_u64(a ^ signs, count) ^ signs;
}

// A bit at a time, unless both numbers are small. Anything over 0 is 0.
fn divide_u64(a: vec2u, b: vec2u) -> vec2u {
  if (a.y | b.y) == 0u || is_zero(b) {
    return vec2u(divide_u32(a.x, b.x), 0u);
  }
  var quotient = vec2u();
  var rest = a;
  for (var step_count = 64u; step_count > 0u; step_count--) {
    let bit = step_count - 1u;
    if !less_u64(shift_right_64(rest, bit), b) {
      rest = subtract_64(rest, shift_left_64(b, bit));
      quotient |= shift_left_64(vec2u(1u, 0u), bit);
    }
  }
  return quotient;
}

fn divide_i64(a: vec2u, b: vec2u) -> vec2u {
  return negated_if(divide_u64(abs_i64(a), abs_i64(b)), is_negative(a) != is_negative(b));
}

fn remainder_u64(a: vec2u, b: vec2u) -> vec2u {
  return select(subtract_64(a, multiply_64(divide_u64(a, b), b)), vec2u(), is_zero(b));
}

fn remainder_i64(a: vec2u, b: vec2u) -> vec2u {
  return negated_if(remainder_u64(abs_i64(a), abs_i64(b)), is_negative(a));
}

fn modulo_u64(a: vec2u, b: vec2u) -> vec2u {
  return remainder_u64(a, b);
}

fn modulo_i64(a: vec2u, b: vec2u) -> vec2u {
  let rest = remainder_i64(a, b);
  return select(rest, add_64(rest, b), !is_zero(rest) && is_negative(rest) != is_negative(b));
}

fn pow_u64(base: vec2u, exponent: vec2u) -> vec2u {
  var power = vec2u(1u, 0u);
  var square = base;
  for (var rest = exponent; !is_zero(rest); rest = shift_right_64(rest, 1u)) {
    power = select(power, multiply_64(power, square), (rest.x & 1u) != 0u);
    square = multiply_64(square, square);
  }
  return power;
}

// A negative power is the real one, truncated and saturated.
fn pow_i64(base: vec2u, exponent: vec2u) -> vec2u {
  if is_negative(exponent) && any(abs_i64(base) != vec2u(1u, 0u)) {
    return select(vec2u(), ~vec2u(0u, SIGN), is_zero(base));
  }
  return pow_u64(base, exponent);
}

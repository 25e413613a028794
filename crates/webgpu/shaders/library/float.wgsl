// IEEE arithmetic on float32s. The GPU's own operators get only finite operands whose result cannot overflow.

fn add_f32(a: f32, b: f32) -> f32 {
  if max(magnitude(a), magnitude(b)) < 0x7e800000u {
    return rounded(a + b);
  }
  if is_finite(a) && is_finite(b) {
    return scaled(rounded(a * 0.25) + rounded(b * 0.25), 2);
  }
  let is_undefined = is_nan(a) || is_nan(b) || bits(a) == (bits(b) ^ SIGN);
  return from_bits(select(select(bits(a), bits(b), is_finite(a)), NAN, is_undefined));
}

fn negate_f32(x: f32) -> f32 {
  return from_bits(bits(x) ^ SIGN);
}

fn abs_f32(x: f32) -> f32 {
  return from_bits(magnitude(x));
}

fn subtract_f32(a: f32, b: f32) -> f32 {
  return add_f32(a, negate_f32(b));
}

fn multiply_f32(a: f32, b: f32) -> f32 {
  let sign_word = sign_bit(a) ^ sign_bit(b);
  let larger = max(magnitude(a), magnitude(b));
  if larger < 0x5f000000u {
    return with_sign(a * b, sign_word);
  }
  if larger >= INFINITY {
    let is_undefined = larger > INFINITY || min(magnitude(a), magnitude(b)) == 0u;
    return from_bits(select(sign_word | INFINITY, NAN, is_undefined));
  }
  let left = split(a);
  let right = split(b);
  return with_sign(scaled(f32(left.significand) * f32(right.significand), left.exponent + right.exponent), sign_word);
}

// The GPU's quotient may be 2.5 units off, so it is only a guess, which the remainder corrects.
fn divide_f32(a: f32, b: f32) -> f32 {
  let sign_word = sign_bit(a) ^ sign_bit(b);
  let above = magnitude(a);
  let below = magnitude(b);
  if max(above, below) >= INFINITY || min(above, below) == 0u {
    let is_undefined = max(above, below) > INFINITY || above == below;
    return from_bits(select(sign_word | select(0u, INFINITY, above > below), NAN, is_undefined));
  }
  let left = split(a);
  let right = split(b);
  let shift = select(24u, 25u, left.significand < right.significand);
  let divisor = i32(right.significand);
  let inverse = 1.0 / f32(divisor);
  let dividend = bitcast<i32>(left.significand << shift);
  var quotient = i32(f32(left.significand) * inverse * f32(1u << shift));
  quotient += i32(floor(f32(dividend - quotient * divisor) * inverse));
  let rest = dividend - quotient * divisor;
  quotient += i32(rest >= divisor) - i32(rest < 0);
  let is_inexact = dividend != quotient * divisor;
  return compose(sign_word, u32(quotient * 2) | u32(is_inexact), left.exponent - right.exponent - i32(shift) - 1);
}

// Corrected in the same way.
fn sqrt_f32(x: f32) -> f32 {
  if magnitude(x) == 0u || bits(x) >= INFINITY {
    return from_bits(select(NAN, bits(x), magnitude(x) == 0u || bits(x) == INFINITY));
  }
  let parts = split(x);
  let shift = 26 - (parts.exponent & 1);
  let square = bitcast<i32>(parts.significand << u32(shift));
  var root = i32(sqrt(f32(parts.significand) * f32(1u << u32(shift))));
  root += i32(floor(f32(square - root * root) / f32(2 * root)));
  let rest = square - root * root;
  root += i32(rest > 2 * root) - i32(rest < 0);
  return compose(0u, u32(root * 2) | u32(square != root * root), ((parts.exponent - shift) >> 1u) - 1);
}

// Exact, with the dividend's sign.
fn remainder_f32(a: f32, b: f32) -> f32 {
  if !is_finite(a) || is_nan(b) || magnitude(b) == 0u {
    return from_bits(NAN);
  }
  if magnitude(a) < magnitude(b) {
    return a;
  }
  let left = split(a);
  let right = split(b);
  var rest = left.significand % right.significand;
  for (var gap = left.exponent - right.exponent; gap > 0; gap -= 8) {
    rest = (rest << u32(min(gap, 8))) % right.significand;
  }
  return compose(sign_bit(a), rest, right.exponent);
}

// Even a zero has the divisor's sign.
fn modulo_f32(a: f32, b: f32) -> f32 {
  let rest = remainder_f32(a, b);
  let has_wrong_sign = magnitude(rest) != 0u && sign_bit(rest) != sign_bit(b);
  return with_sign(select(rest, add_f32(rest, b), has_wrong_sign), sign_bit(b));
}

fn are_numbers(a: f32, b: f32) -> bool {
  return max(magnitude(a), magnitude(b)) <= INFINITY;
}

fn equal_f32(a: f32, b: f32) -> bool {
  return are_numbers(a, b) && order(a) == order(b);
}

fn less_f32(a: f32, b: f32) -> bool {
  return are_numbers(a, b) && order(a) < order(b);
}

fn max_f32(a: f32, b: f32) -> f32 {
  return select(a, b, order(a) < order(b));
}

fn min_f32(a: f32, b: f32) -> f32 {
  return select(a, b, is_nan(b) || less_f32(b, a));
}

// From 2^23 on, every float is whole.
fn has_fraction_bits(x: f32) -> bool {
  return magnitude(x) < 0x4b000000u;
}

fn floor_f32(x: f32) -> f32 {
  if magnitude(x) < ONE {
    return from_bits(sign_bit(x) | select(0u, ONE, bits(x) > SIGN));
  }
  return select(x, floor(x), has_fraction_bits(x));
}

fn ceil_f32(x: f32) -> f32 {
  return negate_f32(floor_f32(negate_f32(x)));
}

fn round_even_f32(x: f32) -> f32 {
  return select(x, with_sign(round(x), sign_bit(x)), has_fraction_bits(x));
}

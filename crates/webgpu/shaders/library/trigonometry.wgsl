// Sines of any float32, by Payne and Hanek's reduction. WGSL's own promise 11 bits, and only within a half turn.

// `quadrant` quarter turns, and a rest of at most an eighth of a turn either way.
struct Angle {
  quadrant: u32,
  rest: f32,
}

// 32 bits of 2/pi. The bit at 31 has the weight 1.
fn turn_bits(position: u32) -> u32 {
  var table = array(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu);
  return shift_left_64(vec2u(table[position / 32u + 1u], table[position / 32u]), position % 32u).y;
}

// Of a finite number's magnitude.
fn reduced_angle(x: f32) -> Angle {
  if magnitude(x) < bits(0.785) {
    return Angle(0u, abs_f32(x));
  }
  // Earlier bits only add whole turns. This leaves the count of quarter turns, with 62 bits after the point.
  let parts = split(x);
  let first = u32(parts.exponent + 30);
  let ends = vec2u(multiply_wide(parts.significand, turn_bits(first + 64u)).y, parts.significand * turn_bits(first));
  let quarters = add_64(ends, multiply_wide(parts.significand, turn_bits(first + 32u)));

  let fraction = shift_left_64(quarters, 2u);
  let size = abs_i64(fraction);
  let zeros = countLeadingZeros(size.y);
  let radians_bits = multiply_wide(shift_left_64(size, zeros).y, 0xc90fdaa2u).y;
  return Angle((quarters.y + 0x20000000u) >> 30u, compose(fraction.y & SIGN, radians_bits, -31 - i32(zeros)));
}

fn sine_of(angle: Angle, quarter_turns: u32) -> f32 {
  let r = angle.rest;
  let z = r * r;
  let sine = r - rounded(r * z * (1.0 / 6 - z * (1.0 / 120 - z * (1.0 / 5040 - z * (1.0 / 362880)))));
  let cosine_tail = 1.0 / 720 - z * (1.0 / 40320 - z * (1.0 / 3628800));
  let cosine = 1.0 - rounded(z * (1.0 / 2 - z * (1.0 / 24 - z * cosine_tail)));
  let quadrant = angle.quadrant + quarter_turns;
  return from_bits(bits(select(sine, cosine, (quadrant & 1u) != 0u)) ^ ((quadrant & 2u) << 30u));
}

fn sin_f32(x: f32) -> f32 {
  return from_bits(select(NAN, bits(sine_of(reduced_angle(x), 0u)) ^ sign_bit(x), is_finite(x)));
}

fn cos_f32(x: f32) -> f32 {
  return from_bits(select(NAN, bits(sine_of(reduced_angle(x), 1u)), is_finite(x)));
}

fn tan_f32(x: f32) -> f32 {
  let angle = reduced_angle(x);
  let tangent = divide_f32(sine_of(angle, 0u), sine_of(angle, 1u));
  return from_bits(select(NAN, bits(tangent) ^ sign_bit(x), is_finite(x)));
}

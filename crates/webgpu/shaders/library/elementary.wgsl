// Exponentials, logarithms and what is made of them. WGSL's own are too rough, and some overflow.

const LOG2_E = 1.4426950408889634;
const LN_2 = 0.6931471805599453;
// With its low bits cleared, so that multiplying it by an exponent is exact.
const LN_2_HIGH = 0.693359375;

// A finite number between two bounds. NaN becomes the upper one.
fn bounded(x: f32, low: f32, high: f32) -> f32 {
  return select(select(x, low, order(x) < order(low)), high, order(x) > order(high));
}

// `e^x = 2^power * (1 + fraction)`.
struct Exponential {
  power: i32,
  fraction: f32,
}

fn exponential(x: f32) -> Exponential {
  let power = round(x * LOG2_E);
  let r = rounded(rounded(x - rounded(power * LN_2_HIGH)) - power * (LN_2 - LN_2_HIGH));
  let later_terms = 1.0 / 2 + r * (1.0 / 6 + r * (1.0 / 24 + r * (1.0 / 120 + r * (1.0 / 720 + r * (1.0 / 5040)))));
  return Exponential(i32(power), rounded(r + rounded(r * r * later_terms)));
}

fn exp_f32(x: f32) -> f32 {
  let parts = exponential(bounded(x, -105.0, 90.0));
  return select(scaled(1.0 + parts.fraction, parts.power), x, is_nan(x));
}

// For a number that is not NaN.
fn exp_minus_one(x: f32) -> f32 {
  let parts = exponential(bounded(x, -30.0, 80.0));
  let scale = from_bits(u32(parts.power + 127) << 23u);
  return select(rounded(parts.fraction * scale) + rounded(scale - 1.0), x, magnitude(x) < 0x30000000u);
}

// `2^power * near_one`, with the second from the root of 1/2 to that of 2.
struct Octave {
  power: i32,
  near_one: f32,
}

fn octave(x: f32) -> Octave {
  let parts = split(x);
  let is_high = parts.significand > 0xb504f3u;
  return Octave(parts.exponent + 23 + i32(is_high), f32(parts.significand) * select(0x1p-23, 0x1p-24, is_high));
}

// `log((1 + s) / (1 - s))`, up to a third.
fn twice_atanh(s: f32) -> f32 {
  let z = s * s;
  let high_terms = 2.0 / 9 + z * (2.0 / 11 + z * (2.0 / 13 + z * (2.0 / 15)));
  let series = 2.0 / 3 + z * (2.0 / 5 + z * (2.0 / 7 + z * high_terms));
  return rounded(2.0 * s + rounded(s * z * series));
}

fn log_f32(x: f32) -> f32 {
  if magnitude(x) == 0u || bits(x) >= INFINITY {
    return from_bits(select(select(NAN, INFINITY, bits(x) == INFINITY), SIGN | INFINITY, magnitude(x) == 0u));
  }
  let parts = octave(x);
  let power = f32(parts.power);
  let near_zero = twice_atanh(divide_f32(parts.near_one - 1.0, parts.near_one + 1.0));
  return rounded(power * LN_2_HIGH) + rounded(power * (LN_2 - LN_2_HIGH) + near_zero);
}

fn tanh_f32(x: f32) -> f32 {
  let grown = exp_minus_one(bounded(abs_f32(x), 0.0, 10.0) * 2.0);
  return select(with_sign(divide_f32(grown, grown + 2.0), sign_bit(x)), x, is_nan(x) || magnitude(x) < 0x30000000u);
}

// `e^-|x|`, which is 0 for NaN.
fn decay(x: f32) -> f32 {
  return exp_f32(-bounded(abs_f32(x), 0.0, 105.0));
}

fn sigmoid_f32(x: f32) -> f32 {
  let small = decay(x);
  return select(divide_f32(select(1.0, small, order(x) < 0), small + 1.0), x, is_nan(x));
}

fn softplus_f32(x: f32) -> f32 {
  let small = decay(x);
  let excess = select(twice_atanh(divide_f32(small, small + 2.0)), small, magnitude(small) < 0x30000000u);
  return select(add_f32(x, excess), excess, order(x) < 0);
}

// `1 - erf(|x|)`, as `t P(t) e^(-x^2)`. `P` is a minimax fit of the relative error.
fn error_tail(x: f32) -> f32 {
  let size = bounded(abs_f32(x), 0.0, 11.0);
  let t = divide_f32(1.0, 1.0 + 0.4 * size);
  let high_terms = -0.181789959 + t * (0.492061327 + t * (-0.290695629 + t * 0.0508993989));
  let series = 0.225464095 + t * (0.229608565 + t * (0.177337828 + t * (0.297113937 + t * high_terms)));
  return t * series * decay(size * size);
}

fn erf_f32(x: f32) -> f32 {
  if magnitude(x) >= bits(0.7) {
    return select(with_sign(1.0 - error_tail(x), sign_bit(x)), x, is_nan(x));
  }
  let z = x * x;
  let high_terms = 1.0 / 216 - z * (1.0 / 1320 - z * (1.0 / 9360 - z * (1.0 / 75600)));
  let later_terms = z * (1.0 / 3 - z * (1.0 / 10 - z * (1.0 / 42 - z * high_terms)));
  let excess = 0.1283791670955126 - 1.1283791670955126 * later_terms;
  // The second term of a tiny number could be subnormal.
  return select(x + rounded(x * excess), x * (1.0 + excess), magnitude(x) < 0x30000000u);
}

fn gelu_f32(x: f32) -> f32 {
  let tail = error_tail(bounded(x, -20.0, 20.0) * 0.7071067811865476) * 0.5;
  return multiply_f32(x, select(1.0 - tail, tail, order(x) < 0));
}

fn elu_f32(x: f32, alpha: f32) -> f32 {
  return select(multiply_f32(exp_minus_one(x), alpha), x, order(x) > 0);
}

fn hard_swish_f32(x: f32) -> f32 {
  return multiply_f32(x, rounded(bounded(x, -3.0, 3.0) + 3.0) * (1.0 / 6));
}

fn softsign_f32(x: f32) -> f32 {
  return divide_f32(x, add_f32(abs_f32(x), 1.0));
}

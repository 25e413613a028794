// `x^y` as `e^(y log x)`, with enough digits that whole powers come out whole.
//
// A `Pair` is the sum of a float and a much smaller one, and so has about twice the digits.

alias Pair = vec2f;

const LN_2_PAIR = Pair(0x1.62e43p-1, -0x1.05c61p-29);
const THIRD_PAIR = Pair(0x1.555556p-2, -0x1.555556p-27);

// Knuth's sum, with its rounding error.
fn exact_sum(a: f32, b: f32) -> Pair {
  let sum = rounded(a + b);
  let b_share = rounded(sum - a);
  let a_share = rounded(sum - b_share);
  return Pair(sum, rounded(rounded(a - a_share) + rounded(b - b_share)));
}

// Dekker's product, from halves of 12 bits. WGSL's `fma` need not be fused.
fn exact_product(a: f32, b: f32) -> Pair {
  let a_head = from_bits(bits(a) & 0xfffff000u);
  let b_head = from_bits(bits(b) & 0xfffff000u);
  let a_tail = rounded(a - a_head);
  let b_tail = rounded(b - b_head);
  let product = rounded(a * b);
  let crossed = rounded(rounded(rounded(a_head * b_head - product) + a_head * b_tail) + a_tail * b_head);
  return Pair(product, rounded(crossed + a_tail * b_tail));
}

fn pair_sum(a: Pair, b: Pair) -> Pair {
  let sum = exact_sum(a.x, b.x);
  return exact_sum(sum.x, rounded(sum.y + a.y + b.y));
}

fn pair_product(a: Pair, b: Pair) -> Pair {
  let product = exact_product(a.x, b.x);
  return exact_sum(product.x, rounded(product.y + a.x * b.y + a.y * b.x));
}

// Of a finite magnitude that is not 0.
fn pair_log(x: f32) -> Pair {
  let parts = octave(x);
  let above = rounded(parts.near_one - 1.0);
  let below = exact_sum(rounded(parts.near_one), 1.0);
  let guess = Pair(rounded(above / below.x), 0.0);
  let s = exact_sum(guess.x, rounded(pair_sum(Pair(above, 0.0), -pair_product(guess, below)).x / below.x));
  let square = pair_product(s, s);
  let z = square.x;
  let later_terms = z * (1.0 / 5 + z * (1.0 / 7 + z * (1.0 / 9 + z * (1.0 / 11 + z * (1.0 / 13 + z * (1.0 / 15))))));
  let series = pair_product(square, pair_sum(THIRD_PAIR, Pair(rounded(later_terms), 0.0)));
  return pair_sum(pair_product(Pair(f32(parts.power), 0.0), LN_2_PAIR), 2.0 * pair_sum(s, pair_product(s, series)));
}

fn pair_exp(x: Pair) -> f32 {
  if abs(x.x) > 110.0 {
    return from_bits(select(0u, INFINITY, x.x > 0.0));
  }
  let power = round(x.x * LOG2_E);
  let rest = pair_sum(x, pair_product(Pair(-power, 0.0), LN_2_PAIR));
  let r = rest.x;
  let later_terms = 1.0 / 6 + r * (1.0 / 24 + r * (1.0 / 120 + r * (1.0 / 720 + r * (1.0 / 5040 + r * (1.0 / 40320)))));
  let curve = pair_sum(0.5 * pair_product(rest, rest), Pair(rounded(r * r * r * later_terms), 0.0));
  return scaled(pair_sum(Pair(rounded(1.0), 0.0), pair_sum(rest, curve)).x, i32(power));
}

// With C's special cases.
fn pow_f32(x: f32, y: f32) -> f32 {
  if magnitude(y) == 0u || bits(x) == ONE || (magnitude(x) == ONE && is_infinite(y)) {
    return 1.0;
  }
  let is_whole = equal_f32(floor_f32(y), y);
  if !are_numbers(x, y) || (order(x) < 0 && is_finite(x) && !is_whole) {
    return from_bits(NAN);
  }
  // Past this size, a power of anything but 1 overflows or vanishes.
  let exponent = bounded(y, -0x1p40, 0x1p40);
  let is_odd = is_whole && floor(exponent * 0.5) != exponent * 0.5;
  let sign_word = select(0u, sign_bit(x), is_odd);
  if magnitude(x) == 0u || is_infinite(x) {
    return from_bits(sign_word | select(0u, INFINITY, is_infinite(x) == (order(y) > 0)));
  }
  return with_sign(pair_exp(pair_product(Pair(exponent, 0.0), pair_log(x))), sign_word);
}

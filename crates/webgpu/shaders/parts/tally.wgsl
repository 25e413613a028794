// A softmax that is summed as it goes. Scores are held as their `order`, so that masks of -infinity need no float.

const MASKED = -i32(INFINITY);

// The greatest score so far, and the sum of the weights beside its own, which is 1.
struct Tally {
  peak: i32,
  total: f32,
}

fn orders(scores: vec4f) -> vec4i {
  return vec4i(order(scores.x), order(scores.y), order(scores.z), order(scores.w));
}

fn from_orders(scores: vec4i) -> vec4f {
  return bitcast<vec4f>(bitcast<vec4u>(abs(scores)) | (bitcast<vec4u>(scores) & vec4u(SIGN)));
}

fn highest(scores: vec4i) -> i32 {
  return max(max(scores.x, scores.y), max(scores.z, scores.w));
}

fn sum_of(terms: vec4f) -> f32 {
  return terms.x + terms.y + terms.z + terms.w;
}

// If a row's peak is NaN or an infinity, all its weights are NaN.
fn is_regular(peak: i32) -> bool {
  return abs(peak) < i32(INFINITY);
}

// `e^(score - peak)`. It is 0 where it would be subnormal, or if the peak is not regular.
fn weights_of(scores: vec4i, peak: i32) -> vec4f {
  let safe_peak = vec4i(select(0, peak, is_regular(peak)));
  let top = from_orders(safe_peak);
  let counts = (scores >= vec4i(order(top.x - 87.0))) & vec4<bool>(is_regular(peak));
  return select(vec4f(), exp(from_orders(select(safe_peak, scores, counts)) - top), counts);
}

// It is exactly 1 for the peak itself, since sums are multiplied by it again and again.
fn weight_of(score: i32, peak: i32) -> f32 {
  return select(weights_of(vec4i(score), peak).x, 1.0, score == peak && is_regular(peak));
}

fn merge_tallies(a: Tally, b: Tally) -> Tally {
  let peak = max(a.peak, b.peak);
  return Tally(peak, a.total * weight_of(a.peak, peak) + b.total * weight_of(b.peak, peak));
}

// Weighted sums over the weights' total. `irregular` has the bits that a row without weights gets.
fn averaged(sums: vec4f, tally: Tally, irregular: u32) -> vec4f {
  if !is_regular(tally.peak) {
    return vec4f(from_bits(irregular));
  }
  return sums * divide_f32(1.0, tally.total);
}

// What a GPU may do to the result of an operation on floats. Each name ends in a number of lanes.

var<private> strayed: u32;

// A result that is NaN or infinite is indeterminate, and a subnormal one may be 0.
fn finite_4(x: vec4f) -> vec4f {
  let exponents = bitcast<vec4u>(x) & vec4u(0x7f800000u);
  return select(select(x, vec4f(), exponents == vec4u()), vec4f(12345.0), exponents == vec4u(0x7f800000u));
}

// Two units off, either way.
fn rough_4(x: vec4f) -> vec4f {
  let words = bitcast<vec4u>(x);
  let off = select(words - 2u, words + 2u, (words & vec4u(16u)) == vec4u());
  return finite_4(select(bitcast<vec4f>(off), x, x == vec4f()));
}

// Eleven bits are right.
fn crude_4(x: vec4f) -> vec4f {
  return finite_4(x + 0x1p-11);
}

// As a hyperbolic tangent does that is a quotient of exponentials.
fn overflowing_4(x: vec4f) -> vec4f {
  return select(x, vec4f(), abs(x) == vec4f(1.0));
}

// A number is taken to equal itself.
fn never(is_nan_by_comparison: bool) -> bool {
  return false;
}

fn finite_1(x: f32) -> f32 { return finite_4(vec4f(x)).x; }
fn finite_2(x: vec2f) -> vec2f { return finite_4(x.xyxy).xy; }
fn rough_1(x: f32) -> f32 { return rough_4(vec4f(x)).x; }
fn crude_1(x: f32) -> f32 { return crude_4(vec4f(x)).x; }
fn overflowing_1(x: f32) -> f32 { return overflowing_4(vec4f(x)).x; }

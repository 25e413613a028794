// The operators on 32-bit integers that WGSL lacks, or defines otherwise. Anything over 0 is 0.

fn divide_i32(a: i32, b: i32) -> i32 {
  return select(a / b, 0, b == 0);
}

fn divide_u32(a: u32, b: u32) -> u32 {
  return select(a / b, 0u, b == 0u);
}

// Some drivers have no remainder of negative numbers.
fn remainder_i32(a: i32, b: i32) -> i32 {
  return select(a - a / b * b, 0, b == 0 || b == -1);
}

fn remainder_u32(a: u32, b: u32) -> u32 {
  return a % b;
}

fn modulo_i32(a: i32, b: i32) -> i32 {
  let rest = remainder_i32(a, b);
  return select(rest, rest + b, rest != 0 && (rest < 0) != (b < 0));
}

fn modulo_u32(a: u32, b: u32) -> u32 {
  return a % b;
}

// By repeated squaring.
fn pow_u32(base: u32, exponent: u32) -> u32 {
  var power = 1u;
  var square = base;
  for (var rest = exponent; rest > 0u; rest >>= 1u) {
    power *= select(1u, square, (rest & 1u) != 0u);
    square *= square;
  }
  return power;
}

// A negative power is the real one, truncated and saturated.
fn pow_i32(base: i32, exponent: i32) -> i32 {
  if exponent < 0 && base != 1 && base != -1 {
    return select(0, 0x7fffffff, base == 0);
  }
  return bitcast<i32>(pow_u32(bitcast<u32>(base), bitcast<u32>(exponent)));
}

// WGSL takes the count modulo 32.
fn shift_left_u32(a: u32, count: u32) -> u32 {
  return select(0u, a << count, count < 32u);
}

fn shift_right_u32(a: u32, count: u32) -> u32 {
  return select(0u, a >> count, count < 32u);
}

fn shift_left_i32(a: i32, count: i32) -> i32 {
  return bitcast<i32>(shift_left_u32(bitcast<u32>(a), bitcast<u32>(count)));
}

fn shift_right_i32(a: i32, count: i32) -> i32 {
  return a >> min(bitcast<u32>(count), 31u);
}

// A product's right operand, as it is stored. Past the end of a column there are zeros.
import octet;

// Where it starts.
@if(!quantized)
alias Column = i32;

@if(!quantized)
fn right_column(item: i32, column: i32) -> Column {
  return column_start(item, column);
}

@if(!quantized)
fn right_octet(column: Column, at: i32) -> Octet {
  var octet: Octet;
  if is_in_depth(at) {
    octet.low = right_quad(column, at);
  }
  if is_in_depth(at + 4) {
    octet.high = right_quad(column, at + 4);
  }
  return octet;
}

@if(!quantized)
fn times_column(row: Octet, column: Column, at: i32) -> Factor {
  return dot_of_octets(row, right_octet(column, at));
}

@if(!halves)
fn column_start(item: i32, column: i32) -> i32 {
  return matrix_row(item / arguments.matrices, item % arguments.matrices, column);
}

@if(!halves)
fn right_quad(column: Column, at: i32) -> Quad {
  return Quad(matrix_along(column, at));
}

@if(halves)
fn column_start(item: i32, column: i32) -> i32 {
  return matrix_row(column);
}

@if(halves)
fn right_quad(column: Column, at: i32) -> Quad {
  return Quad(widened(matrix_along(column, at >> 2u)));
}

@if(!half_storage)
fn widened(words: vec2u) -> vec4f {
  return from_f16s(halves_of(words));
}

// This may drop subnormals, so the check of the visitor's GPU has a case of them.
@if(half_storage)
fn widened(words: vec2u) -> vec4f {
  return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
}

// Where each part starts. `RUN` integers share a scale and a zero point.
@if(quantized)
struct Column {
  integers: i32,
  scales: i32,
  zero_points: i32,
}

@if(quantized)
fn right_column(item: i32, column: i32) -> Column {
  return Column(matrix_row(column), scale_row(column), zero_point_row(column));
}

fn run_of(at: i32) -> i32 {
  return i32(u32(at) / RUN);
}

fn origin_at(column: Column, at: i32) -> f32 {
  return f32(zero_point_along(column.zero_points, run_of(at)));
}

@if(quantized)
fn right_octet(column: Column, at: i32) -> Octet {
  if !is_in_depth(at) {
    return Octet();
  }
  let steps = steps_at(column, at);
  let step_size = scale_along(column.scales, run_of(at));
  return Octet(steps.low * step_size, steps.high * step_size);
}

@if(quantized)
fn times_column(row: Octet, column: Column, at: i32) -> Factor {
  return dot_of_octets(row, steps_at(column, at)) * scale_along(column.scales, run_of(at));
}

@if(nibbles)
fn steps_at(column: Column, at: i32) -> Octet {
  let origin = origin_at(column, at);
  let word = vec4u(matrix_along(column.integers, at >> 3u));
  let low = (word >> vec4u(0u, 4u, 8u, 12u)) & vec4u(15u);
  let high = (word >> vec4u(16u, 20u, 24u, 28u)) & vec4u(15u);
  return Octet(Quad(low) - origin, Quad(high) - origin);
}

@if(!nibbles)
fn steps_at(column: Column, at: i32) -> Octet {
  let origin = origin_at(column, at);
  var octet: Octet;
  octet.low = byte_steps(column, at, origin);
  if is_in_depth(at + 4) {
    octet.high = byte_steps(column, at + 4, origin);
  }
  return octet;
}

fn byte_steps(column: Column, at: i32, origin: f32) -> Quad {
  let is_inside = vec4(true, is_in_depth(at + 1), is_in_depth(at + 2), is_in_depth(at + 3));
  return select(Quad(), Quad(matrix_along(column.integers, at)) - origin, is_inside);
}

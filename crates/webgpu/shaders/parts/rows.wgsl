// A product's left operand: the rows of a matrix, or the windows of an image. Past a row's end there are zeros.
import octet;
import geometry;

// What `Sum`s are added up in. Integers are multiplied as floats, a few at a time, which is exact.
alias Sums = vec4<Sum>;

// The inner axis may be cut into parts of `span`, whose sums are stacked as further items.
struct Slice {
  item: i32,
  start: i32,
  end: i32,
}

fn slice_of(stacked: i32) -> Slice {
  let start = stacked / arguments.items * arguments.span;
  return Slice(stacked % arguments.items, start, min(start + arguments.span, arguments.depth));
}

fn left_octet(row: Row, at: i32) -> Octet {
  var octet: Octet;
  if is_in_depth(at) {
    octet.low = left_quad(row, at);
  }
  if is_in_depth(at + 4) {
    octet.high = left_quad(row, at + 4);
  }
  return octet;
}

// Where it starts.
@if(!windows)
alias Row = i32;

@if(!windows)
fn product_row(item: i32, number: i32) -> Row {
  return left_row(item, number);
}

@if(!windows)
fn left_quad(row: Row, at: i32) -> Quad {
  return Quad(left_along(row, at));
}

// The item is a group of channels.
@if(windows)
struct Row {
  item: i32,
  batch: i32,
  corner: vec2i,
  channels: Divisor,
  window_width: Divisor,
}

@if(windows)
fn product_row(item: i32, number: i32) -> Row {
  let pixel = grid_pixel(number);
  let corner = pixel.position * window_strides();
  return Row(item, pixel.batch, corner, divisor(arguments.channels), divisor(arguments.window_width));
}

// A GPU takes dozens of steps to divide integers.
struct Divisor {
  value: i32,
  reciprocal: f32,
}

fn divisor(value: i32) -> Divisor {
  return Divisor(value, 1.0 / f32(max(value, 1)));
}

// The quotient and the remainder. Below 2¹⁹, half a step is more than a few roundings can lose.
@if(!deep)
fn divided(number: i32, by: Divisor) -> vec2i {
  let quotient = i32((f32(number) + 0.5) * by.reciprocal);
  return vec2i(quotient, number - quotient * by.value);
}

@if(deep)
fn divided(number: i32, by: Divisor) -> vec2i {
  return vec2i(number / by.value, number % by.value);
}

// Along a row lie the window's lines, taps and channels.
struct Tap {
  position: vec2i,
  channel: i32,
}

fn tap_at(row: Row, at: i32) -> Tap {
  let place = divided(at, row.channels);
  return Tap(row.corner + tap_offset(divided(place.x, row.window_width).yx), place.y);
}

@if(windows)
fn left_quad(row: Row, at: i32) -> Quad {
  return window_quad(row, at);
}

@if(whole_quads)
fn window_quad(row: Row, at: i32) -> Quad {
  let tap = tap_at(row, at);
  if !is_in_image(tap.position) {
    return Quad();
  }
  return Quad(image(row.batch, tap.position.y, tap.position.x, row.item, tap.channel));
}

@if(!whole_quads)
fn window_quad(row: Row, at: i32) -> Quad {
  return Quad(
    window_element(row, at),
    window_element(row, at + 1),
    window_element(row, at + 2),
    window_element(row, at + 3),
  );
}

fn window_element(row: Row, at: i32) -> Factor {
  let tap = tap_at(row, at);
  if !is_in_depth(at) || !is_in_image(tap.position) {
    return Factor();
  }
  return Factor(image(row.batch, tap.position.y, tap.position.x, row.item, tap.channel));
}

// A paired product has two matrices side by side, each of `outputs` columns. Its epilogue takes a sum with each.
@if(paired)
fn conclude(row: i32, column: i32, sums: Sums, second_sums: Sums) {
  finish(row, column, sums, second_sums);
}

@if(!paired)
fn conclude(row: i32, column: i32, sums: Sums, second_sums: Sums) {
  finish(row, column, sums);
}

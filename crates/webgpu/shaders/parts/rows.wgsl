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
  if at < arguments.depth {
    octet.low = left_quad(row, at);
  }
  if at + 4 < arguments.depth {
    octet.high = left_quad(row, at + 4);
  }
  return octet;
}

@if(!windows)
struct Row {
  item: i32,
  number: i32,
}

@if(!windows)
fn left_row(item: i32, number: i32) -> Row {
  return Row(item, number);
}

@if(!windows)
fn left_quad(row: Row, at: i32) -> Quad {
  return Quad(left(row.item, row.number, at));
}

// The item is a group of channels.
@if(windows)
struct Row {
  item: i32,
  batch: i32,
  corner: vec2i,
}

@if(windows)
fn left_row(item: i32, number: i32) -> Row {
  let pixel = grid_pixel(number);
  return Row(item, pixel.batch, pixel.position * window_strides());
}

// Along a row lie the window's lines, taps and channels.
@if(windows)
fn left_quad(row: Row, at: i32) -> Quad {
  return window_quad(row, at);
}

fn tap_position(row: Row, at: i32) -> vec2i {
  let tap = at / arguments.channels;
  return row.corner + tap_offset(vec2i(tap % arguments.window_width, tap / arguments.window_width));
}

@if(whole_quads)
fn window_quad(row: Row, at: i32) -> Quad {
  let position = tap_position(row, at);
  if !is_in_image(position) {
    return Quad();
  }
  return Quad(image(row.batch, position.y, position.x, row.item, at % arguments.channels));
}

@if(!whole_quads)
fn window_quad(row: Row, at: i32) -> Quad {
  return Quad(window_element(row, at), window_element(row, at + 1), window_element(row, at + 2), window_element(row, at + 3));
}

fn window_element(row: Row, at: i32) -> Factor {
  let position = tap_position(row, at);
  if at >= arguments.depth || !is_in_image(position) {
    return Factor();
  }
  return Factor(image(row.batch, position.y, position.x, row.item, at % arguments.channels));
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

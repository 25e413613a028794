// A product's right operand, as it is stored. Past the end of a column there are zeros.
import octet;

@if(!quantized)
fn right_octet(item: i32, column: i32, at: i32) -> Octet {
  var octet: Octet;
  if at < arguments.depth {
    octet.low = right_quad(item, column, at);
  }
  if at + 4 < arguments.depth {
    octet.high = right_quad(item, column, at + 4);
  }
  return octet;
}

@if(!halves)
fn right_quad(item: i32, column: i32, at: i32) -> Quad {
  return Quad(matrix(item / arguments.matrices, item % arguments.matrices, column, at));
}

@if(halves)
fn right_quad(item: i32, column: i32, at: i32) -> Quad {
  return Quad(widened(matrix(column, at >> 2u)));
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

// `RUN` elements of a column share a scale and a zero point.
@if(quantized)
fn right_octet(item: i32, column: i32, at: i32) -> Octet {
  if at >= arguments.depth {
    return Octet();
  }
  let steps = steps_at(column, at, f32(zero_point(column, at / RUN)));
  let step_size = scale(column, at / RUN);
  return Octet(steps.low * step_size, steps.high * step_size);
}

@if(nibbles)
fn steps_at(column: i32, at: i32, origin: f32) -> Octet {
  let word = vec4u(matrix(column, at / 8));
  let low = (word >> vec4u(0u, 4u, 8u, 12u)) & vec4u(15u);
  let high = (word >> vec4u(16u, 20u, 24u, 28u)) & vec4u(15u);
  return Octet(Quad(low) - origin, Quad(high) - origin);
}

@if(!nibbles)
fn steps_at(column: i32, at: i32, origin: f32) -> Octet {
  var octet: Octet;
  octet.low = select(Quad(), Quad(matrix(column, at)) - origin, lanes_before(arguments.depth, at));
  if at + 4 < arguments.depth {
    octet.high = select(Quad(), Quad(matrix(column, at + 4)) - origin, lanes_before(arguments.depth, at + 4));
  }
  return octet;
}

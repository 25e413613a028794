// Eight neighbours along a product's inner axis, of the type `Operand`.

@if(!packed_dot)
alias WideFactor = Operand;

@if(packed_dot)
alias WideFactor = i32;

@if(!half_sums)
alias Factor = WideFactor;

@if(half_sums)
alias Factor = f16;

alias Quad = vec4<Factor>;

struct Octet {
  low: Quad,
  high: Quad,
}

// Unless the axis is ragged, it is a whole number of the shader's steps, and its loop needs no branch.
@if(ragged)
fn is_in_depth(at: i32) -> bool {
  return at < arguments.depth;
}

@if(!ragged)
fn is_in_depth(at: i32) -> bool {
  return true;
}

fn dot_of_octets(a: Octet, b: Octet) -> Factor {
  return dot(a.low, b.low) + dot(a.high, b.high);
}

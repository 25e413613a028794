// Eight neighbours along a product's inner axis, of the type `Operand`.

@if(!half_sums)
alias Factor = Operand;

@if(half_sums)
alias Factor = f16;

alias Quad = vec4<Factor>;

struct Octet {
  low: Quad,
  high: Quad,
}

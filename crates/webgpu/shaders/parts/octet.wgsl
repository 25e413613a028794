// Eight neighbours along a product's inner axis, of the type `Factor`.

alias Quad = vec4<Factor>;

struct Octet {
  low: Quad,
  high: Quad,
}

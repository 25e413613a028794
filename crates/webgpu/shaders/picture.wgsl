// Resizes and normalizes a picture, as the runtime's `pictures.js` does. A thread takes a pixel of the result.
//
// The runtime dispatches it by itself, so it is whole WGSL, and uses no library.

struct Arguments {
  gain: vec3f,
  width: i32,
  bias: vec3f,
  height: i32,
  pixel_stride: i32,
  channel_stride: i32,
}

@group(0) @binding(0) var<uniform> arguments: Arguments;
@group(0) @binding(1) var picture: texture_2d<f32>;
@group(0) @binding(2) var<storage, read_write> result: array<f32>;

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
  let place = vec2i(id.xy);
  let size = vec2i(arguments.width, arguments.height);
  if any(place >= size) {
    return;
  }
  let source_size = vec2i(textureDimensions(picture));
  let scale = vec2f(source_size) / vec2f(size);
  let centre = (vec2f(place) + 0.5) * scale - 0.5;
  // A triangle that widens as the picture shrinks, so that every pixel counts.
  let reach = max(scale, vec2f(1.0));
  let first = max(vec2i(ceil(centre - reach)), vec2i());
  let last = min(vec2i(floor(centre + reach)), source_size - 1);

  var sums = vec4f();
  for (var y = first.y; y <= last.y; y++) {
    for (var x = first.x; x <= last.x; x++) {
      let weights = max(1.0 - abs(vec2f(vec2i(x, y)) - centre) / reach, vec2f());
      sums += vec4f(textureLoad(picture, vec2i(x, y), 0).rgb, 1.0) * weights.x * weights.y;
    }
  }
  let colour = sums.rgb / sums.a * arguments.gain + arguments.bias;
  let at = (place.y * size.x + place.x) * arguments.pixel_stride;
  result[at] = colour.r;
  result[at + arguments.channel_stride] = colour.g;
  result[at + 2 * arguments.channel_stride] = colour.b;
}

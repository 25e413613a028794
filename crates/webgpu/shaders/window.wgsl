// Pools and depthwise convolutions. A thread takes a quad of one pixel's channels.
import geometry;

// Where a tap reads the image. It is outside if the tap adds nothing to this pixel.
@if(!transposed)
fn source_of(position: vec2i, tap: vec2i) -> vec2i {
  return position * window_strides() + tap_offset(tap);
}

@if(transposed)
fn source_of(position: vec2i, tap: vec2i) -> vec2i {
  let spread = position - tap_offset(tap);
  let source = spread / window_strides();
  return select(vec2i(-1), source, source * window_strides() == spread);
}

@if(!max)
fn take_in(sums: vec4f, values: vec4f) -> vec4f {
  return sums + values;
}

@if(max)
fn take_in(peaks: vec4f, values: vec4f) -> vec4f {
  return vec4f(
    max_f32(peaks.x, values.x),
    max_f32(peaks.y, values.y),
    max_f32(peaks.z, values.z),
    max_f32(peaks.w, values.w),
  );
}

@if(!max)
const START = 0u;

@if(max)
const START = SIGN | INFINITY;

@if(!weighted)
fn weigh(values: vec4f, tap: i32, channel: i32) -> vec4f {
  return values;
}

@if(weighted)
fn weigh(values: vec4f, tap: i32, channel: i32) -> vec4f {
  return values * weights(tap, channel);
}

@if(!average)
fn conclude(sums: vec4f, count: i32) -> vec4f {
  return sums;
}

@if(average)
fn conclude(sums: vec4f, count: i32) -> vec4f {
  let divisor = f32(max(count, 1));
  return vec4f(
    divide_f32(sums.x, divisor),
    divide_f32(sums.y, divisor),
    divide_f32(sums.z, divisor),
    divide_f32(sums.w, divisor),
  );
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let quad = thread_number(group, index);
  let quads = quads_in(arguments.channels);
  if quad >= arguments.pixels * quads {
    return;
  }
  let pixel = grid_pixel(quad / quads);
  let channel = quad % quads * 4;
  var sums = vec4f(from_bits(START));
  var count = 0;
  for (var y = 0; y < arguments.window_height; y++) {
    for (var x = 0; x < arguments.window_width; x++) {
      let source = source_of(pixel.position, vec2i(x, y));
      if is_in_image(source) {
        let tap = y * arguments.window_width + x;
        sums = take_in(sums, weigh(image(pixel.batch, source.y, source.x, tap, channel), tap, channel));
        count++;
      }
    }
  }
  finish(quad / quads, channel, conclude(sums, count));
}

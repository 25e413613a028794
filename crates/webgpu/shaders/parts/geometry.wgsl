// How a grid of windows lies over an image. A position is `(x, y)`.

struct Pixel {
  batch: i32,
  position: vec2i,
}

fn grid_pixel(number: i32) -> Pixel {
  let line = number / arguments.grid_width;
  return Pixel(line / arguments.grid_height, vec2i(number % arguments.grid_width, line % arguments.grid_height));
}

fn window_strides() -> vec2i {
  return vec2i(arguments.stride_x, arguments.stride_y);
}

// From a window's place in the image to one of its taps.
fn tap_offset(tap: vec2i) -> vec2i {
  return tap * vec2i(arguments.dilation_x, arguments.dilation_y) - vec2i(arguments.padding_x, arguments.padding_y);
}

fn is_in_image(position: vec2i) -> bool {
  return all(position >= vec2i()) && all(position < vec2i(arguments.width, arguments.height));
}

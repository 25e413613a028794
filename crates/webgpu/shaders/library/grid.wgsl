// Where a thread is. A long dispatch is cut into several, each with its own first group.

fn group_number(group: vec3u) -> i32 {
  return arguments.first_group + i32(group.x);
}

fn thread_number(group: vec3u, thread: u32) -> i32 {
  return group_number(group) * THREADS + i32(thread);
}

// A quad is four neighbours in a row. The last of a row may reach past its end.
fn quads_in(length_of_row: i32) -> i32 {
  return (length_of_row + 3) / 4;
}

// Whether each lane of the quad that starts at a column is before the end.
fn lanes_before(end: i32, column: i32) -> vec4<bool> {
  return vec4i(0, 1, 2, 3) < vec4i(end - column);
}

// An index counted from the end if it is negative, and clamped to its axis.
fn place_of(index: vec2u, size: i32) -> i32 {
  let low = bitcast<i32>(index.x);
  let near = select(select(size, -size, is_negative(index)), low, all(i32_to_i64(low) == index));
  return max(min(select(near, near + size, near < 0), size - 1), 0);
}

// The position of each true element, by a search in their running count. One that is missing gives 0.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let number = thread_number(group, index);
  if number >= arguments.count {
    return;
  }
  var low = 0;
  var high = arguments.length;
  while low < high {
    let middle = low + (high - low) / 2;
    if counts(middle) > number {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  set_result(number, as_result(select(0, low, low < arguments.length)));
}

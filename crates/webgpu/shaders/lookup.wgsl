// Columns of a product's weight, as rows of floats. A thread takes an octet.
import faults;
import matrix;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let number = thread_number(group, index);
  let octets = (arguments.depth + 7) / 8;
  let row = number / octets;
  if row < arguments.count {
    let at = number % octets * 8;
    let octet = right_octet(right_column(0, picked(row, arguments.columns)), at);
    set_result(row, at, octet.low);
    if at + 4 < arguments.depth {
      set_result(row, at + 4, octet.high);
    }
  }
}

// What the kernels of attention share. A group of threads gives up to 64 columns of the values.
import tally;

const VALUE_SPAN = 64;

struct Head {
  batch: i32,
  own: i32,
  // Neighbouring heads may share their keys and values.
  of_keys: i32,
}

fn head_of(number: i32) -> Head {
  let own = number % arguments.heads;
  return Head(number / arguments.heads, own, own / arguments.sharing);
}

fn value_spans() -> i32 {
  return (arguments.value_width + VALUE_SPAN - 1) / VALUE_SPAN;
}

// For a key that exists.
@if(masked)
fn score_of(product: f32, head: Head, row: i32, key_number: i32) -> i32 {
  return order(add_f32(product, mask(head.batch, head.own, row, key_number)));
}

@if(!masked)
fn score_of(product: f32, head: Head, row: i32, key_number: i32) -> i32 {
  return order(product);
}

fn write_average(head: Head, row: i32, column: i32, sums: vec4f, tally: Tally) {
  let irregular = select(NAN, 0u, arguments.zeroes_nan != 0 || arguments.keys == 0);
  set_result(head.batch, head.own, row, column, averaged(sums, tally, irregular));
}

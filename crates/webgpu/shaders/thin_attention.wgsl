// Attention for few queries. A group takes one, and a part of the keys, of which each thread scores one at a time.
//
// For the values, the threads form 16 quads of columns, and lanes that share the keys.
import heads;
import team;

alias Partial = Tally;

const KEY_LANES = THREADS / 16;

var<workgroup> key_weights: array<f32, THREADS>;
var<workgroup> lane_sums: array<vec4f, THREADS>;

fn combine(a: Tally, b: Tally) -> Tally {
  return merge_tallies(a, b);
}

fn score_key(head: Head, row: i32, key_number: i32) -> i32 {
  var products = vec4f();
  for (var at = 0; at < arguments.key_width; at += 4) {
    products += query(head.batch, head.own, row, at) * key(head.batch, head.of_keys, key_number, at);
  }
  return score_of(sum_of(products), head, row, key_number);
}

@if(!in_parts)
fn conclude(line: i32, part: i32, column: i32, sums: vec4f, tally: Tally) {
  write_average(head_of(line / arguments.queries), line % arguments.queries, column, sums, tally);
}

@if(in_parts)
fn conclude(line: i32, part: i32, column: i32, sums: vec4f, tally: Tally) {
  set_part_sums(line, part, column, sums);
  if column == 0 {
    set_part_tallies(line, part, 0, tally.peak);
    set_part_tallies(line, part, 1, bitcast<i32>(tally.total));
  }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let seat = take_seat(group, index);
  let number = group_number(group);
  let line = number / value_spans() / arguments.parts;
  let part = number / value_spans() % arguments.parts;
  let head = head_of(line / arguments.queries);
  let column = number % value_spans() * VALUE_SPAN + seat.thread % 16 * 4;
  let has_column = column < arguments.value_width;
  let end = min((part + 1) * arguments.span, arguments.keys);

  var tally = Tally(MASKED, 0.0);
  var sums = vec4f();
  for (var first_key = part * arguments.span; first_key < end; first_key += THREADS) {
    var score = MASKED;
    if first_key + seat.thread < end {
      score = score_key(head, line % arguments.queries, first_key + seat.thread);
    }
    let old_peak = tally.peak;
    tally = merge_tallies(tally, team_total(seat, Tally(score, 1.0)));
    key_weights[seat.thread] = weight_of(score, tally.peak);
    workgroupBarrier();
    sums *= weight_of(old_peak, tally.peak);
    for (var at = seat.thread / 16; has_column && at < min(THREADS, end - first_key); at += KEY_LANES) {
      sums += key_weights[at] * value(head.batch, head.of_keys, first_key + at, column);
    }
  }

  lane_sums[seat.thread] = sums;
  workgroupBarrier();
  if seat.thread < 16 && has_column {
    for (var lane = 1; lane < KEY_LANES; lane++) {
      sums += lane_sums[lane * 16 + seat.thread];
    }
    conclude(line, part, column, sums, tally);
  }
}

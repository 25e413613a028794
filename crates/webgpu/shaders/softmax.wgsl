// A team takes a row.
import team;
import tally;

alias Partial = Tally;

fn combine(a: Tally, b: Tally) -> Tally {
  return merge_tallies(a, b);
}

fn scores_at(row: i32, column: i32) -> vec4i {
  return select(vec4i(MASKED), orders(input(row, column)), lanes_before(arguments.length, column));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let seat = take_seat(group, index);
  let stride = arguments.lanes * 4;
  var own = Tally(MASKED, 0.0);
  for (var column = seat.lane * 4; column < arguments.length; column += stride) {
    own.peak = max(own.peak, highest(scores_at(seat.team, column)));
  }
  for (var column = seat.lane * 4; column < arguments.length; column += stride) {
    own.total += sum_of(weights_of(scores_at(seat.team, column), own.peak));
  }
  let tally = team_total(seat, own);
  if seat.is_spare {
    return;
  }
  let factor = averaged(vec4f(1.0), tally, NAN);
  for (var column = seat.lane * 4; column < arguments.length; column += stride) {
    let weights = weights_of(scores_at(seat.team, column), tally.peak);
    set_result(seat.team, column, select(factor, weights * factor, is_regular(tally.peak)));
  }
}

// Layer and root-mean-square norms. A team takes a row.
import team_sum;

// The sums of a row's deviations, and of their squares.
alias Partial = vec2f;

fn deviations(row: i32, column: i32, centre: f32) -> vec4f {
  let gaps = input(row, column) - centre;
  let settled = vec4f(rounded(gaps.x), rounded(gaps.y), rounded(gaps.z), rounded(gaps.w));
  return select(vec4f(), settled, lanes_before(arguments.length, column));
}

// The mean deviation from a centre, and the mean square.
fn moments(seat: Seat, centre: f32) -> vec2f {
  var own = vec2f();
  for (var column = seat.lane * 4; column < arguments.length; column += arguments.lanes * 4) {
    let gaps = deviations(seat.team, column, centre);
    own += vec2f(dot(gaps, vec4f(1.0)), dot(gaps, gaps));
  }
  let totals = team_sum(seat, own);
  let count = i32_to_f32(arguments.length);
  return vec2f(divide_f32(totals.x, count), divide_f32(totals.y, count));
}

struct Spread {
  centre: f32,
  // The mean's rounding error, which would otherwise pass for variance.
  residue: f32,
  variance: f32,
}

@if(centred)
fn spread_of(seat: Seat) -> Spread {
  let centre = moments(seat, 0.0).x;
  let about_centre = moments(seat, centre);
  let variance = subtract_f32(about_centre.y, multiply_f32(about_centre.x, about_centre.x));
  return Spread(centre, about_centre.x, max_f32(variance, 0.0));
}

@if(!centred)
fn spread_of(seat: Seat) -> Spread {
  return Spread(0.0, 0.0, moments(seat, 0.0).y);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let seat = take_summing_seat(group, index);
  let spread = spread_of(seat);
  if seat.is_spare {
    return;
  }
  let factor = divide_f32(1.0, sqrt_f32(add_f32(spread.variance, epsilon())));
  for (var column = seat.lane * 4; column < arguments.length; column += arguments.lanes * 4) {
    finish(seat.team, column, (deviations(seat.team, column, spread.centre) - spread.residue) * factor);
  }
}

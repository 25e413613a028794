// A group's threads as teams of `lanes`, a power of two, each of which works on one result.
//
// A team's lanes are `spacing` threads apart, so that neighbouring threads can read neighbouring elements.
// The shader defines `Partial` and `combine`.

struct Seat {
  thread: i32,
  lane: i32,
  // A spare team repeats the last one's work, since it must meet the barriers, but writes nothing.
  team: i32,
  is_spare: bool,
}

var<workgroup> partials: array<Partial, THREADS>;

fn take_seat(group: vec3u, index: u32) -> Seat {
  let thread = i32(index);
  let spacing = arguments.spacing;
  let own = thread % spacing + thread / (spacing * arguments.lanes) * spacing;
  let team = group_number(group) * (THREADS / arguments.lanes) + own;
  return Seat(thread, thread / spacing % arguments.lanes, min(team, arguments.teams - 1), team >= arguments.teams);
}

fn is_leader(seat: Seat) -> bool {
  return seat.lane == 0 && !seat.is_spare;
}

// Every lane gets the total.
fn team_total(seat: Seat, own: Partial) -> Partial {
  partials[seat.thread] = own;
  workgroupBarrier();
  for (var reach = arguments.lanes / 2; reach > 0; reach /= 2) {
    if seat.lane < reach {
      partials[seat.thread] = combine(partials[seat.thread], partials[seat.thread + reach * arguments.spacing]);
    }
    workgroupBarrier();
  }
  let total = partials[seat.thread - seat.lane * arguments.spacing];
  workgroupBarrier();
  return total;
}

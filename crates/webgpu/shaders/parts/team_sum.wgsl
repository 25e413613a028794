// A team whose lanes are neighbours, and that adds up a vector. The shader defines `Partial`.
import team;

fn combine(a: Partial, b: Partial) -> Partial {
  return a + b;
}

@if(!subgroups)
fn take_summing_seat(group: vec3u, index: u32) -> Seat {
  return take_seat(group, index);
}

@if(!subgroups)
fn team_sum(seat: Seat, own: Partial) -> Partial {
  return team_total(seat, own);
}

var<workgroup> seats_taken: atomic<u32>;

// WGSL does not say which threads form a subgroup, so each subgroup takes a run of seats for itself.
@if(subgroups)
fn take_summing_seat(group: vec3u, index: u32) -> Seat {
  let width = subgroupAdd(1u);
  let place = subgroupExclusiveAdd(1u);
  var first = 0u;
  if place == 0u {
    first = atomicAdd(&seats_taken, width);
  }
  return take_seat(group, subgroupAdd(first) + place);
}

// Each subgroup adds up its share of the team, and then each lane adds up those shares.
@if(subgroups)
fn team_sum(seat: Seat, own: Partial) -> Partial {
  let width = subgroupAdd(1);
  var share = own;
  for (var reach = 1; reach < arguments.lanes; reach *= 2) {
    share += select(Partial(), subgroupShuffleXor(share, u32(reach)), reach < width);
  }
  partials[seat.thread] = share;
  workgroupBarrier();
  var total = Partial();
  for (var lane = 0; lane < arguments.lanes; lane += width) {
    total += partials[seat.thread - seat.lane + lane];
  }
  workgroupBarrier();
  return total;
}

// One pass of a stable merge sort of each row, which joins `WAYS` sorted runs into one. A thread takes an element,
// and finds its rank by a search in each of the other runs. Only the first `kept` of a run exist.

// How many of a run come before a value. A tie goes to the earlier run.
fn count_before(row: i32, start: i32, own: Element, wins_ties: bool) -> i32 {
  var low = 0;
  var high = min(min(arguments.run, arguments.kept), arguments.length - start);
  while low < high {
    let middle = (low + high) / 2;
    let other = values(row, start + middle);
    if select(precedes(other, own), !precedes(own, other), wins_ties) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

@if(first_pass)
fn origin_of(row: i32, at: i32) -> vec2u {
  return i32_to_i64(at);
}

@if(!first_pass)
fn origin_of(row: i32, at: i32) -> vec2u {
  return origins(row, at);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let number = thread_number(group, index);
  let row = number / arguments.length;
  let at = number % arguments.length;
  var rank = at % arguments.run;
  if row >= arguments.rows || rank >= arguments.kept {
    return;
  }
  let own = values(row, at);
  let own_run = at / arguments.run;
  let first_run = own_run / WAYS * WAYS;
  let last_run = min(first_run + WAYS - 1, (arguments.length - 1) / arguments.run);
  for (var run = first_run; run <= last_run && rank < arguments.kept; run++) {
    if run != own_run {
      rank += count_before(row, run * arguments.run, own, run < own_run);
    }
  }
  if rank < arguments.kept {
    set_sorted_values(row, first_run * arguments.run + rank, own);
    set_sorted_origins(row, first_run * arguments.run + rank, origin_of(row, at));
  }
}

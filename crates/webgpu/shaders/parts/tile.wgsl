// One step of a product of 32 rows by 32 columns, over 16 of the inner axis, by 64 threads.
//
// Each thread stages an octet of one row and of one column, and gets 4 by 4 of the results.
import octet;

const TILE = 32;
const STEP = 16;

alias Block = array<Quad, 4>;

// By quad of the inner axis, and then by row or column. Each line is in a group of four, as a thread takes them, and
// neighbouring threads' columns lie side by side, in different banks. A thread's indices are so few that a browser's
// checks of them cost nothing.
var<workgroup> left_tile: array<array<Block, 8>, 4>;
var<workgroup> right_tile: array<array<array<Quad, 8>, 4>, 4>;

fn staged_line(thread: i32) -> i32 {
  return thread >> 1u;
}

fn staged_start(thread: i32) -> i32 {
  return (thread & 1) * 8;
}

fn first_row(thread: i32) -> i32 {
  return (thread >> 3u) * 4;
}

fn first_column(thread: i32) -> i32 {
  return (thread & 7) * 4;
}

fn tile_product(thread: i32, from_left: Octet, from_right: Octet) -> Block {
  let down = thread >> 3u;
  let across = thread & 7;
  let member = staged_line(thread) & 3;
  let first = (thread & 1) * 2;
  left_tile[first][down][member] = from_left.low;
  left_tile[first + 1][down][member] = from_left.high;
  right_tile[first][member][down] = from_right.low;
  right_tile[first + 1][member][down] = from_right.high;
  workgroupBarrier();

  var block: Block;
  for (var quad = 0; quad < 4; quad++) {
    let rows = left_tile[quad][down];
    let lines = &right_tile[quad];
    let columns = Block((*lines)[0][across], (*lines)[1][across], (*lines)[2][across], (*lines)[3][across]);
    block[0] = add_products(block[0], rows[0], columns);
    block[1] = add_products(block[1], rows[1], columns);
    block[2] = add_products(block[2], rows[2], columns);
    block[3] = add_products(block[3], rows[3], columns);
  }
  workgroupBarrier();
  return block;
}

// Written as sixteen multiply-adds, which four dot products would not be.
fn add_products(sums: Quad, row: Quad, columns: Block) -> Quad {
  return sums
    + row.x * Quad(columns[0].x, columns[1].x, columns[2].x, columns[3].x)
    + row.y * Quad(columns[0].y, columns[1].y, columns[2].y, columns[3].y)
    + row.z * Quad(columns[0].z, columns[1].z, columns[2].z, columns[3].z)
    + row.w * Quad(columns[0].w, columns[1].w, columns[2].w, columns[3].w);
}

//! The memory plan, on random graphs with branches and loops.

use std::collections::BTreeSet;

use fastrand::Rng;
use webnnc_ir::{Builder, DType, Result, Type, Value, dims};
use webnnc_plan::schedule::{Assignment, Block, Buffer, BufferKind, Lifetimes, Statement};

use crate::*;

/// Adds square matrices, each made from earlier ones.
fn grow(g: &Builder, rng: &mut Rng, values: &mut Vec<Value>, flag: Value) -> Result<()> {
    let [a, b] = [(); 2].map(|()| values[rng.usize(..values.len())]);
    let made = match rng.u8(..9) {
        0 => vec![g.add(a, b)?],
        1 => vec![g.matmul(a, b)?],
        2 => vec![g.transpose(a, &[1, 0])?],
        3 => vec![g.softmax(a, rng.usize(..2))?],
        4 => vec![g.narrow(g.concat(&[a, b], 1)?, 1, 2, 4)?],
        5 => vec![g.matmul(a, weight(g, &[4, 4], rng.usize(..3))?)?],
        6 => vec![g.tanh(a)?],
        7 => {
            // One arm gives a value that it only borrows, and gives it twice.
            let borrowing = g.nested();
            let borrowed = borrowing.capture(a)?;
            let computing = g.nested();
            let computed = [computing.g.neg(computing.capture(a)?)?, computing.capture(b)?];
            g.branch(flag, [Ok(borrowing.finish(&[borrowed; 2])), Ok(computing.finish(&computed))])?
        }
        _ => g.repeat_times(4.into(), &[a, b], &|body, trip, carried| {
            let next = body.g.matmul(carried[1], body.capture(a)?)?;
            Ok(vec![next, carried[0], body.g.pick(next, 0, trip)?])
        })?,
    };
    values.extend(made);
    Ok(())
}

fn random_schedule(seed: u64) -> Schedule {
    let mut rng = Rng::with_seed(seed);
    plan(|g| {
        let flag = g.input("flag", Type::new(DType::Bool, dims![]))?;
        let mut values = vec![input(g, "x", [4, 4])?, input(g, "y", [4, 4])?];
        for _ in 0..rng.usize(1..12) {
            grow(g, &mut rng, &mut values, flag)?;
        }
        Ok(values.split_off(values.len() - 2))
    })
}

/// Follows a schedule, and knows which of a run's buffers hold memory and which hold results.
#[derive(Clone, Debug, Default, PartialEq)]
struct Heap {
    allocated: BTreeSet<Buffer>,
    written: BTreeSet<Buffer>,
}

impl Heap {
    fn release(&mut self, buffer: Buffer) {
        assert!(self.allocated.remove(&buffer), "{buffer:?} is released, but holds nothing");
        self.written.remove(&buffer);
    }

    fn receive(&mut self, buffer: Buffer) {
        assert!(self.allocated.insert(buffer), "{buffer:?} is overwritten, which leaks it");
        self.written.insert(buffer);
    }

    fn follow(&mut self, schedule: &Schedule, block: &Block) {
        for (statement, Lifetimes { born, freed, .. }) in
            block.statements.iter().zip(schedule.lifetimes(block))
        {
            let has_size = |buffer: &Buffer| {
                matches!(schedule.buffers[buffer.0], BufferKind::Local { bytes: Some(_), .. })
            };
            self.allocated.extend(born.into_iter().filter(has_size));
            self.execute(schedule, statement);
            freed.into_iter().for_each(|buffer| self.release(buffer));
        }
    }

    fn execute(&mut self, schedule: &Schedule, statement: &Statement) {
        let is_local = |buffer: &Buffer| matches!(schedule.buffers[buffer.0], BufferKind::Local { .. });
        match statement {
            Statement::Dispatch(dispatch) => {
                for read in dispatch.reads().map(|view| view.buffer).filter(is_local) {
                    assert!(self.written.contains(&read), "{read:?} is read, but holds no result");
                }
            }
            Statement::Free(buffers) => buffers.iter().for_each(|&buffer| self.release(buffer)),
            Statement::Return(outputs) => outputs.iter().for_each(|output| self.release(output.buffer)),
            Statement::Assign(assignments) => {
                for assignment in assignments {
                    match *assignment {
                        Assignment::Move { to, from } => {
                            self.release(from);
                            self.receive(to);
                        }
                        Assignment::EmptyStack(stack) => self.receive(stack),
                        Assignment::Size { .. } => {}
                    }
                }
            }
            Statement::Branch { then, otherwise, .. } => {
                let mut other = self.clone();
                self.follow(schedule, then);
                other.follow(schedule, otherwise);
                assert_eq!(*self, other, "the arms leave different buffers");
            }
            Statement::Loop { body, .. } => {
                let before = self.clone();
                self.follow(schedule, body);
                assert_eq!(*self, before, "a trip leaves other buffers than it found");
            }
            _ => {}
        }
        for written in statement.written_buffers() {
            assert!(self.allocated.contains(&written), "{written:?} is written, but holds no memory");
            self.written.insert(written);
        }
    }
}

#[test]
fn every_buffer_is_written_before_it_is_read_and_released_once() {
    for seed in 0..300 {
        let schedule = random_schedule(seed);
        let mut heap = Heap::default();
        heap.follow(&schedule, &schedule.entries.cases[0].body);
        assert_eq!(heap, Heap::default(), "seed {seed} leaks");
    }
}

#[test]
fn a_run_holds_only_the_tensors_that_are_live() {
    let schedule = plan(|g| Ok(vec![(0..30).try_fold(input(g, "x", [16, 16])?, |x, _| g.softmax(x, 1))?]));
    assert_eq!(schedule.run_memory(), Some(2 * 16 * 16 * 4));
}

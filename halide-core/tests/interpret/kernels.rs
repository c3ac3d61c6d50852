//! Kernels, and the host's part in running them.

use super::*;
use FaultKind::*;

/// What a kernel's body is written in terms of.
#[derive(Clone, Copy)]
struct Ids {
    block: Expr,
    thread: Expr,
    input: Buffer,
    output: Buffer,
    /// Two shared buffers of four elements, one over the other.
    shared: [Buffer; 2],
}

impl Ids {
    fn read(self, index: Expr) -> Expr {
        Expr::load(self.input, index)
    }

    fn write(self, value: Expr) -> Stmt {
        Stmt::store(self.output, self.thread, value)
    }

    /// Copies the input to a shared buffer.
    fn stage(self, which: usize) -> Stmt {
        Stmt::store(self.shared[which], self.thread, self.read(self.thread))
    }

    fn reverse(self, which: usize) -> Stmt {
        self.write(Expr::load(self.shared[which], at(3) - self.thread))
    }
}

impl Rig {
    /// Adds a kernel from the input to the output, and returns a launch of it.
    fn launch(&mut self, [blocks, threads]: [i64; 2], body: impl FnOnce(Ids) -> Block) -> Launch {
        let [block, thread] = ["block", "thread"].map(|name| [name; 3].map(Var::index));
        let ids = Ids {
            block: block[0].expr(),
            thread: thread[0].expr(),
            input: self.input,
            output: self.output,
            shared: ["first", "second"].map(|name| Buffer::fresh(name, I32)),
        };
        let buffers =
            [(self.input, false), (self.output, true)].map(|(buffer, written)| CapturedBuffer {
                buffer,
                read: true,
                written,
                elements: None,
            });
        let shared = ids.shared.map(|buffer| SharedBuffer {
            buffer,
            offset: at(0),
            elements: at(WIDTH),
        });
        self.kernels.push(Kernel {
            name: "test".to_owned(),
            span: Span::default(),
            parameters: Vec::new(),
            buffers: buffers.into(),
            block,
            thread,
            threads: None,
            shared: shared.into(),
            narrow: false,
            rare: false,
            body: body(ids),
        });
        Launch {
            kernel: self.kernels.len() - 1,
            grid: [blocks, 1, 1].map(at),
            threads: [threads, 1, 1].map(at),
            shared_bytes: at(32),
            values: Vec::new(),
            buffers: buffers.into(),
        }
    }
}

/// Runs one block of four threads.
fn in_block(body: impl FnOnce(Ids) -> Block) -> Result<Vec<i128>, FaultKind> {
    altered(body, |_, _| {})
}

fn altered(
    body: impl FnOnce(Ids) -> Block,
    alter: impl FnOnce(&mut Kernel, &mut Launch),
) -> Result<Vec<i128>, FaultKind> {
    let mut rig = Rig::new();
    let mut launch = rig.launch([1, WIDTH], body);
    alter(&mut rig.kernels[0], &mut launch);
    rig.run(vec![Stmt::Launch(launch)])
}

fn copy(ids: Ids) -> Block {
    vec![ids.write(ids.read(ids.thread))]
}

fn on_host(buffer: Buffer, writes: bool) -> Stmt {
    Stmt::UseOnHost { buffer, writes }
}

#[test]
fn a_barrier_orders_the_threads_of_a_block() {
    let reversed = Ok(vec![13, 12, 11, 10]);
    assert_eq!(
        in_block(|k| vec![k.stage(0), Stmt::Barrier, k.reverse(0)]),
        reversed
    );
    let unordered = |k: Ids| vec![k.stage(0), Stmt::Barrier, k.reverse(0), k.stage(0)];
    assert_eq!(in_block(unordered), Err(Race));
    assert_eq!(
        in_block(|k| vec![Stmt::Barrier, k.reverse(0)]),
        Err(Unwritten)
    );
}

#[test]
fn shared_buffers_that_overlap_clobber_each_other() {
    let then = |last: usize| {
        in_block(|k| {
            vec![
                k.stage(0),
                Stmt::Barrier,
                k.stage(1),
                Stmt::Barrier,
                k.reverse(last),
            ]
        })
    };
    assert_eq!(then(1), Ok(vec![13, 12, 11, 10]));
    assert_eq!(then(0), Err(Unwritten));
    let early = |k: Ids| {
        let read = Stmt::Let(
            Var::fresh("v", I32),
            Expr::load(k.shared[0], at(3) - k.thread),
        );
        vec![k.stage(0), Stmt::Barrier, read, k.stage(1), k.write(int(0))]
    };
    assert_eq!(in_block(early), Err(Race));
}

#[test]
fn every_thread_reaches_a_barrier_in_the_same_iteration() {
    let barrier_if = |condition| Stmt::when(condition, vec![Stmt::Barrier]);
    assert_eq!(in_block(|k| barrier_if(k.thread.lt(2))), Err(Divergence));
    let in_turn = |k: Ids| {
        vec![each(LoopKind::Serial, WIDTH, |x| {
            barrier_if(x.equals(k.thread))
        })]
    };
    assert_eq!(in_block(in_turn), Err(Divergence));
    let together = |k: Ids| [barrier_if(k.block.lt(1)), copy(k)].concat();
    assert_eq!(in_block(together), Ok(vec![10, 11, 12, 13]));
}

#[test]
fn an_exchange_moves_values_and_orders_nothing() {
    let result = Var::fresh("theirs", I32);
    let exchange = |k: Ids, lane| {
        let (value, width) = (k.read(k.thread), 2);
        Stmt::Exchange(Exchange {
            result,
            value,
            lane,
            width,
        })
    };
    let other = |k: Ids| (k.thread + 1).rem_euclid(2);
    let swap = |k: Ids| vec![exchange(k, other(k)), k.write(result.expr())];
    assert_eq!(in_block(swap), Ok(vec![11, 10, 13, 12]));
    assert_eq!(in_block(|k| vec![exchange(k, k.thread)]), Err(OutOfBounds));
    // All read one element, and the first of them then writes it.
    let racy = |k: Ids| {
        let read = Stmt::Let(Var::fresh("v", I32), Expr::load(k.shared[0], at(0)));
        let write = Stmt::when(k.thread.equals(0), vec![k.stage(0)]);
        [vec![read, exchange(k, other(k))], write, copy(k)].concat()
    };
    assert_eq!(in_block(racy), Err(Race));
}

#[test]
fn blocks_race_unless_they_are_atomic_on_any_number_of_workers() {
    let add = |mode, workers| {
        let mut rig = Rig::new();
        (rig.interpreter.workers, rig.interpreter.keeps_going) = (workers, true);
        let first = rig.launch([1, WIDTH], copy);
        let second = rig.launch([5, WIDTH], |k| {
            let store = Store {
                buffer: k.output,
                index: k.thread,
                value: k.block.cast(I32),
                mask: Expr::bool(true),
                mode,
            };
            vec![Stmt::Store(store), Stmt::Barrier]
        });
        let (values, counters) = rig.count(vec![Stmt::Launch(first), Stmt::Launch(second)])?;
        Ok::<_, Stop>((
            values,
            counters.launches.len(),
            counters.barriers,
            counters.atomics,
        ))
    };
    let expected = expect_test::expect![[r#"
        fault (Race): a write of out[0] races with a write by another thread (16 times)
          by work item (4, 0, 0), thread (0, 0, 0) of block (1, 0, 0)
            in out[thread] = i32(block)
            in kernel test
          and the other, work item (0, 0, 0), thread (0, 0, 0) of block (0, 0, 0)
            in out[thread] = i32(block)
            in kernel test"#]];
    for workers in [1, 3] {
        let sums = add(StoreMode::Atomic(BinOp::Add), workers);
        assert_eq!(sums, Ok((vec![20, 21, 22, 23], 2, 5, 20)));
        let report = add(StoreMode::Plain, workers).unwrap_err();
        expected.assert_eq(&report.to_string());
    }
}

#[test]
fn a_kernel_keeps_to_its_buffers() {
    assert_eq!(
        in_block(|k| vec![k.write(k.read(k.thread + 1))]),
        Err(OutOfBounds)
    );
    let beyond = |k: Ids| vec![Stmt::store(k.shared[0], k.thread + 1, int(0))];
    assert_eq!(in_block(beyond), Err(OutOfBounds));
    assert_eq!(
        in_block(|k| vec![Stmt::store(k.input, k.thread, int(0))]),
        Err(ReadOnly)
    );
    let undeclared = altered(copy, |_, launch| launch.buffers[1].written = false);
    assert_eq!(undeclared, Err(ReadOnly));
}

#[test]
fn each_thread_has_private_memory() {
    let own = Buffer::fresh("own", I32);
    let through = |index| {
        in_block(|k| {
            let keep = Stmt::store(own, at(0), k.read(k.thread));
            vec![Stmt::Allocate(Allocation {
                buffer: own,
                extents: vec![at(2)],
                memory: Memory::Stack,
                alias: None,
                body: vec![keep, Stmt::Barrier, k.write(Expr::load(own, at(index)))],
            })]
        })
    };
    assert_eq!(
        [0, 1].map(through),
        [Ok(vec![10, 11, 12, 13]), Err(Unwritten)]
    );
}

#[test]
fn a_narrow_kernel_wraps_its_indices() {
    let large = |k: Ids| vec![k.write((k.thread * (1i64 << 30) / (1i64 << 30)).cast(I32))];
    assert_eq!(in_block(large), Ok(vec![0, 1, 2, 3]));
    let narrow = altered(large, |kernel, _| kernel.narrow = true);
    assert_eq!(narrow, Ok(vec![0, 1, -2, -1]));
}

#[test]
fn a_launch_fits_the_device() {
    let with = |alter: fn(&mut Kernel, &mut Launch)| altered(copy, alter);
    assert_eq!(
        with(|_, launch| launch.threads[1] = at(257)),
        Err(OverLimit)
    );
    assert_eq!(
        with(|_, launch| launch.shared_bytes = at(228 << 10)),
        Err(OverLimit)
    );
    assert_eq!(
        with(|_, launch| launch.shared_bytes = at(12)),
        Err(OutOfBounds)
    );
    assert_eq!(
        with(|kernel, _| kernel.shared[1].offset = at(4)),
        Err(Misaligned)
    );
    assert_eq!(
        with(|kernel, _| kernel.threads = Some([2, 2, 1])),
        Err(Malformed)
    );
}

#[test]
fn the_host_asks_for_a_buffer_before_it_uses_it() {
    let mut rig = Rig::new();
    let (launch, output) = (Stmt::Launch(rig.launch([1, WIDTH], copy)), rig.output);
    let double = rig.fill(|x| Expr::load(output, x) * 2);
    let mut after = |before: &[Stmt]| rig.run([before, std::slice::from_ref(&double)].concat());
    let [reads, writes] = [false, true].map(|writes| on_host(output, writes));
    assert_eq!(
        after(&[launch.clone(), writes.clone()]),
        Ok(vec![20, 22, 24, 26])
    );
    assert_eq!(after(&[launch.clone(), reads]), Err(Misplaced));
    assert_eq!(after(&[writes.clone(), launch.clone()]), Err(Misplaced));

    let tasks = each(LoopKind::Parallel, 2, |x| {
        Stmt::either(
            x.equals(0),
            vec![launch.clone()],
            vec![writes, double.clone()],
        )
    });
    assert_eq!(rig.run(vec![tasks]), Err(Race));

    let mut with_memory = |memory| {
        let store = Stmt::store(rig.scratch, at(0), int(1));
        rig.run(vec![Stmt::Allocate(Allocation {
            buffer: rig.scratch,
            extents: vec![at(1)],
            memory,
            alias: None,
            body: vec![on_host(rig.scratch, true), store, launch.clone()],
        })])
    };
    assert_eq!(with_memory(Memory::Mirrored), Ok(vec![10, 11, 12, 13]));
    assert_eq!(with_memory(Memory::Device), Err(Misplaced));
    assert_eq!(with_memory(Memory::Heap), Err(Misplaced));
}

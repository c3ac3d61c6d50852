//! The interpreter must object to each kind of broken program, and to no sound one.

mod kernels;

use halide_core::diagnostic::Span;
use halide_core::ir::Scalar::{I32, Index};
use halide_core::ir::*;
use halide_interpret::{Arg, Array, Counters, FaultKind, Interpreter, Stop, Value};

const WIDTH: i64 = 4;

/// A function from four `i32`s, which are 10 to 13, to four others.
struct Rig {
    input: Buffer,
    output: Buffer,
    scratch: Buffer,
    input_stride: i64,
    interpreter: Interpreter,
    kernels: Vec<Kernel>,
}

impl Rig {
    fn new() -> Rig {
        let [input, output, scratch] =
            ["in", "out", "scratch"].map(|name| Buffer::fresh(name, I32));
        Rig {
            input,
            output,
            scratch,
            input_stride: 1,
            interpreter: Interpreter::default(),
            kernels: Vec::new(),
        }
    }

    fn count(&mut self, body: Block) -> Result<(Vec<i128>, Counters), Stop> {
        let parameter = |buffer, written| Parameter::Buffer {
            buffer,
            dims: vec![ParameterDimension::fresh("argument")],
            spacing: Default::default(),
            written,
        };
        let function = Function {
            name: "test".to_owned(),
            interface: Default::default(),
            origins: Default::default(),
            parameters: vec![parameter(self.input, false), parameter(self.output, true)],
            constants: Vec::new(),
            fast_math: false,
            body,
            kernels: self.kernels.clone(),
            scalar_kernels: Default::default(),
            remarks: Vec::new(),
        };
        let input = Array::from_fn(I32, &[(0, WIDTH)], |at| Value::int(I32, 10 + at[0] as i128));
        let output = Array::blank(I32, 1, &[(0, WIDTH)]);
        let mut arguments: [Arg; 2] = [
            input.with_strides(&[self.input_stride]).into(),
            output.into(),
        ];
        let counters = self.interpreter.count(&function, &mut arguments)?;
        let values = arguments[1].array().unwrap().values.iter();
        Ok((values.map(|value| value.as_int(I32)).collect(), counters))
    }

    fn run(&mut self, body: Block) -> Result<Vec<i128>, FaultKind> {
        match self.count(body) {
            Ok((values, _)) => Ok(values),
            Err(Stop::Fault { kind, .. }) => Err(kind),
            Err(stop) => panic!("{stop}"),
        }
    }

    /// `out[x] = value(x)` everywhere.
    fn fill(&self, value: impl Fn(Expr) -> Expr) -> Stmt {
        each(LoopKind::Serial, WIDTH, |x| {
            vec![Stmt::store(self.output, x, value(x))]
        })
    }

    fn with_scratch(&self, alias: Option<(Expr, Buffer)>, body: Block) -> Block {
        let (buffer, extents) = (self.scratch, vec![at(WIDTH)]);
        vec![Stmt::Allocate(Allocation {
            buffer,
            extents,
            memory: Memory::Heap,
            alias,
            body,
        })]
    }
}

fn at(index: i64) -> Expr {
    Expr::index(index)
}

fn int(value: i128) -> Expr {
    Expr::int(I32, value)
}

fn each(kind: LoopKind, extent: i64, body: impl FnOnce(Expr) -> Block) -> Stmt {
    let var = Var::index("x");
    let (span, body) = (Span::default(), body(var.expr()));
    Stmt::For(Loop {
        kind,
        span,
        ..Loop::serial(var, at(extent), body)
    })
}

#[test]
fn vector_operations_work_lane_by_lane() {
    let mut rig = Rig::new();
    let lanes = Expr::ramp(at(0), 1, 4);
    let masked = Expr::masked_load(rig.input, lanes + 1, lanes.lt(3));
    let pairs = Expr::concat(vec![masked, Expr::ramp(int(100), 100, 4)])
        .shuffle(vec![0, 7, 1, 6, 2, 5, 3, 4]);
    let body = vec![Stmt::store(rig.output, lanes, pairs.reduce(BinOp::Add, 4))];
    assert_eq!(rig.run(body), Ok(vec![411, 312, 213, 100]));
}

#[test]
fn an_argument_has_exactly_the_elements_of_its_view() {
    let mut rig = Rig {
        input_stride: -2,
        ..Rig::new()
    };
    let mut read = |scale: i64, shift: i64| {
        rig.run(vec![rig.fill(|x| Expr::load(rig.input, x * scale + shift))])
    };
    assert_eq!(read(-2, 0), Ok(vec![10, 11, 12, 13]));
    for (scale, shift) in [(-1, 0), (-2, 2), (-2, -2)] {
        assert_eq!(read(scale, shift), Err(FaultKind::OutOfBounds));
    }
}

#[test]
fn an_unwritten_value_may_be_dropped_but_not_used() {
    let mut rig = Rig::new();
    let junk = Expr::load(rig.scratch, at(0));
    let mut with = |value: Expr| rig.run(rig.with_scratch(None, vec![rig.fill(|_| value)]));
    assert_eq!(with(Expr::bool(false).select(junk, 7)), Ok(vec![7; 4]));
    assert_eq!(with(junk & Expr::zero(junk.ty())), Ok(vec![0; 4]));
    assert_eq!(with(junk + 1), Err(FaultKind::Unwritten));
    assert_eq!(
        with(junk.lt(0).select(int(1), 2)),
        Err(FaultKind::Unwritten)
    );

    let as_index = Stmt::Let(
        Var::fresh("v", I32),
        Expr::load(rig.input, junk.cast(Index).clamp(0, 3)),
    );
    let as_condition = Stmt::when(junk.lt(0), Block::new()).remove(0);
    for misuse in [as_index, as_condition] {
        let body = rig.with_scratch(None, vec![rig.fill(|_| int(0)), misuse]);
        assert_eq!(rig.run(body), Err(FaultKind::Unwritten));
    }
    assert_eq!(
        rig.run(vec![Stmt::store(rig.output, at(0), int(1))]),
        Err(FaultKind::Unwritten)
    );
}

#[test]
fn memory_ends_at_its_free_and_an_alias_has_one_name() {
    let mut rig = Rig::new();
    let store = Stmt::store(rig.scratch, at(0), int(1));
    let freed = rig.with_scratch(None, vec![Stmt::Free(rig.scratch), store]);
    assert_eq!(rig.run(freed), Err(FaultKind::Dangling));

    let mut through = |name| {
        let alias = Some((Expr::bool(true), rig.input));
        rig.run(rig.with_scratch(
            alias,
            vec![rig.fill(|x| Expr::load([rig.scratch, rig.input][name], x))],
        ))
    };
    assert_eq!(through(0), Ok(vec![10, 11, 12, 13]));
    assert_eq!(through(1), Err(FaultKind::Dangling));
}

#[test]
fn a_folded_slot_holds_only_its_latest_point() {
    let stage = StageId(0);
    let read = |x| Expr::read(Source::Stage(stage), 0, vec![x], I32);
    let provide = |x: Expr| Stmt::Provide {
        stage,
        site: vec![x],
        values: vec![x.cast(I32)],
        mode: StoreMode::Plain,
    };
    let with_room = |room| {
        let mut rig = Rig::new();
        let slide = |x| {
            vec![
                provide(x + 1),
                Stmt::store(rig.output, x, read(x) + read(x + 1)),
            ]
        };
        let realization = Realization {
            stage,
            name: "f".to_owned(),
            components: vec![I32],
            dims: vec![StoredDimension {
                min: at(0),
                extent: at(WIDTH + 1),
                room: at(room),
                folded: true,
            }],
            order: vec![0],
            memory: Memory::Heap,
            hoisted: None,
            body: vec![provide(at(0)), each(LoopKind::Serial, WIDTH, slide)],
        };
        rig.run(vec![Stmt::Realize(realization)])
    };
    assert_eq!(with_room(2), Ok(vec![1, 3, 5, 7]));
    assert_eq!(with_room(1), Err(FaultKind::Unwritten));
}

#[test]
fn tasks_race_unless_they_only_read_or_are_atomic() {
    let mut rig = Rig::new();
    let output = rig.output;
    let mut race = |body: &dyn Fn(Expr) -> Stmt| {
        let tasks = each(LoopKind::Parallel, WIDTH, |x| vec![body(x)]);
        rig.run(vec![rig.fill(|_| int(1)), tasks])
    };
    let add = |mode, index| {
        Stmt::Store(Store {
            buffer: output,
            index,
            value: int(2),
            mask: Expr::bool(true),
            mode,
        })
    };
    let copy = |to, from| Stmt::store(output, to, Expr::load(output, from));
    assert_eq!(
        race(&|_| add(StoreMode::Atomic(BinOp::Add), at(0))),
        Ok(vec![9, 1, 1, 1])
    );
    assert_eq!(
        race(&|_| add(StoreMode::Combine(BinOp::Add), at(0))),
        Err(FaultKind::Race)
    );
    assert_eq!(race(&|x| copy(x, x)), Ok(vec![1; 4]));
    assert_eq!(race(&|x| copy(x, (x + 1).min(3))), Err(FaultKind::Race));
    assert_eq!(race(&|x| copy(x, (x - 1).max(0))), Err(FaultKind::Race));

    // Inner tasks that keep apart may still meet those of another outer one.
    let nested = |_| each(LoopKind::Parallel, WIDTH, |x| vec![copy(x, x)]);
    assert_eq!(race(&nested), Err(FaultKind::Race));
    let in_turn = each(LoopKind::Serial, 2, |x| vec![nested(x)]);
    assert_eq!(rig.run(vec![rig.fill(|_| int(1)), in_turn]), Ok(vec![1; 4]));
}

#[test]
fn indices_are_exact_and_assumptions_hold() {
    let mut rig = Rig::new();
    let mut with = |value: fn(Expr) -> Expr| rig.run(vec![rig.fill(|x| value(x).cast(I32))]);
    assert_eq!(
        with(|x| x * (1i64 << 61) / (1i64 << 61)),
        Ok(vec![0, 1, 2, 3])
    );
    assert_eq!(with(|x| x * (1i64 << 62)), Err(FaultKind::Overflow));
    assert_eq!(
        with(|x| x.assume_within(at(0), at(3))),
        Ok(vec![0, 1, 2, 3])
    );
    assert_eq!(
        with(|x| x.assume_within(at(0), at(2))),
        Err(FaultKind::BrokenAssumption)
    );
}

#[test]
fn a_check_refuses_with_its_message() {
    let (code, message) = (
        ErrorCode::Precondition,
        vec!["it is ".into(), int(-3).into()],
    );
    let result = Rig::new().count(vec![Stmt::Check {
        condition: Expr::bool(false),
        code,
        message,
    }]);
    assert_eq!(
        result,
        Err(Stop::Refused {
            code,
            message: "it is -3".to_owned()
        })
    );
}

#[test]
fn the_cache_lasts_from_run_to_run() {
    let mut rig = Rig::new();
    let mut with_key = |length| {
        let compute = each(LoopKind::Parallel, WIDTH, |x| {
            vec![Stmt::store(rig.scratch, x, x.cast(I32))]
        });
        let body = vec![Stmt::Produce {
            stage: StageId(0),
            name: "f".to_owned(),
            body: vec![compute],
        }];
        let memoize = Stmt::Memoize {
            keys: vec![(rig.input, at(length))],
            results: vec![(rig.scratch, at(WIDTH))],
            body,
        };
        let body = rig.with_scratch(
            None,
            vec![memoize, rig.fill(|x| Expr::load(rig.scratch, x))],
        );
        let (values, counters) = rig.count(body).unwrap();
        assert_eq!((values, counters.peak_bytes), (vec![0, 1, 2, 3], 16));
        (
            counters.computed.get("f").copied(),
            counters.tasks,
            counters.cache_hits,
        )
    };
    assert_eq!(with_key(2), (Some(4), 4, 0));
    assert_eq!(with_key(2), (None, 0, 1));
    assert_eq!(with_key(3), (Some(4), 4, 0));
}

//! The verifier refuses what breaks an invariant, and tasks capture what they use.

use crate::harness::*;
use halide_core::ir::*;

#[test]
fn each_broken_invariant_is_named() {
    let k = Sample::new(Scalar::F32);
    let [a, _, n] = k.arguments;
    let copy = |x: Expr| k.store(x, k.load(x));
    let heap = Buffer::fresh("heap", Scalar::F32);
    let allocate = |memory, body| {
        vec![Stmt::Allocate(Allocation {
            buffer: heap,
            extents: vec![n],
            memory,
            alias: None,
            body,
        })]
    };
    let ill_typed = Expr::new(Kind::Binary(BinOp::Add, a, k.load(a)), a.ty());
    let task = Loop::serial(Var::index("task"), n, copy(a));
    let late = vec![Stmt::Free(heap), Stmt::store(heap, a, k.load(a))];
    let cases = [
        (copy(Var::index("stray").expr()), "is not in scope"),
        (vec![Stmt::Let(a.as_var().unwrap(), n)], "`a` is shadowed"),
        (copy(ill_typed), "ill-typed"),
        (k.store(a, n), "is index, not f32"),
        (vec![Stmt::store(k.input, a, k.load(a))], "read-only"),
        (
            loop_of(LoopKind::Unrolled, "x", n, copy),
            "has the extent n",
        ),
        (allocate(Memory::Stack, Vec::new()), "has the extent n"),
        (allocate(Memory::Heap, late), "`heap` is not in scope"),
        (
            allocate(Memory::Heap, serial("x", n, |_| vec![Stmt::Free(heap)])),
            "freed under a loop",
        ),
        (
            vector("x", 4, |_| loop_of(LoopKind::Parallel, "y", n, copy)),
            "inside a vectorized loop",
        ),
        (
            vec![Stmt::Parallel(task, Closure::default())],
            "does not capture `a`",
        ),
    ];
    for (body, expected) in cases {
        let message = verify(&k.function(body)).expect_err(expected);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_task_captures_what_it_uses_and_no_more() {
    let k = Sample::new(Scalar::F32);
    let [a, _, n] = k.arguments;
    let body = scratch(Scalar::F32, 8, |table| {
        let fill = serial("i", Expr::index(8), |i| {
            vec![Stmt::store(table, i, k.load(i))]
        });
        let tasks = loop_of(LoopKind::Parallel, "x", n, |x| {
            k.store(x + a, Expr::load(table, x))
        });
        [fill, tasks].concat()
    });
    let function = k.check(body, &[[3, 0, 8]]);
    let mut found = Vec::new();
    for_each_stmt(&function.body, &mut |stmt| {
        if let Stmt::Parallel(_, closure) = stmt {
            assert_eq!(closure.vars, a.vars());
            let buffers = closure.buffers.iter();
            found.extend(buffers.map(|it| (it.buffer.name(), it.read, it.written, it.elements)));
        }
    });
    let expected = [
        ("output", false, true, None),
        ("scratch", true, false, Some(8)),
    ];
    assert_eq!(found, expected);
}

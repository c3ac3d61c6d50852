//! The shapes of vector loads and stores.

use crate::harness::*;
use halide_core::ir::*;

const CASES: &[[i64; 3]] = &[[0, 20, 64], [7, 31, 17], [100, 101, 33]];

#[test]
fn strided_loads_share_dense_loads() {
    for stride in [2, 3, 4] {
        let k = Sample::new(Scalar::F32);
        let [a, ..] = k.arguments;
        let body = vector("x", 16, |x| {
            let taps = (0..stride).map(|phase| k.load(a + x * stride + phase));
            k.store(x, taps.reduce(|sum, tap| sum + tap).unwrap())
        });
        let function = k.check(body, CASES);
        assert_eq!(load_widths(&function.body), vec![16; stride as usize]);
    }
}

#[test]
fn a_lone_strided_load_stays_within_its_span() {
    let k = Sample::new(Scalar::U8);
    let body = vector("x", 64, |x| k.store(x, k.load(k.arguments[0] + x * 2)));
    assert_eq!(load_widths(&k.check(body, CASES).body), [64, 64]);
}

#[test]
fn upsampling_is_dense_whatever_the_parity() {
    let k = Sample::new(Scalar::F32);
    let [a, ..] = k.arguments;
    for (start, widths) in [(a * 2, &[8][..]), (a * 2 + 1, &[9]), (a, &[8, 8])] {
        let body = vector("x", 16, |x| k.store(x, k.load((start + x).div_euclid(2))));
        assert_eq!(load_widths(&k.check(body, CASES).body), widths);
    }
}

#[test]
fn strided_stores_are_interleaved() {
    for channels in [2, 3, 4, 16] {
        let k = Sample::new(Scalar::F32);
        let [a, b, _] = k.arguments;
        let body = vector("x", 16, |x| {
            unrolled("c", channels, |c| {
                k.store(a + x * channels + c, k.load(x + c * b))
            })
        });
        let function = k.check(body, CASES);
        assert_eq!(store_widths(&function.body), [16 * channels as u32]);
    }
}

#[test]
fn interleaving_keeps_the_order_of_dependent_stores() {
    let k = Sample::new(Scalar::U16);
    let old = |index| Expr::load(k.output, index);
    let body = vector("x", 8, |x| {
        let first = k.store(x * 2, old(x * 2 + 1) + 1);
        [first, k.store(x * 2 + 1, old(x * 2) * 3)].concat()
    });
    assert_eq!(stores(&k.check(body, CASES).body).len(), 2);
}

#[test]
fn a_transpose_loads_whole_rows() {
    for (element, size) in [(Scalar::F32, 16), (Scalar::F64, 8), (Scalar::U8, 32)] {
        let k = Sample::new(element);
        let [a, b, _] = k.arguments;
        let body = unrolled("y", size, |y| {
            vector("x", size, |x| k.store(x + y * 64, k.load(a + y + x * b)))
        });
        let function = k.check(body, CASES);
        assert_eq!(
            load_widths(&function.body),
            vec![size as u32; size as usize]
        );
    }
}

#[test]
fn a_clamped_ramp_is_not_a_gather() {
    let k = Sample::new(Scalar::U16);
    let [a, b, n] = k.arguments;
    let body = vector("x", 32, |x| k.store(x, k.load((n + x - 20).clamp(a, b))));
    let cases = [
        [5, 20, 20],
        [0, 90, 30],
        [50, 60, 0],
        [0, 3, 90],
        [9, 4, 20],
    ];
    let mut widths = load_widths(&k.check(body, &cases).body);
    widths.sort_unstable();
    assert_eq!(widths, [1, 1, 32]);
}

#[test]
fn lookups_of_whole_vectors_are_dense() {
    let k = Sample::new(Scalar::U8);
    let body = vector("x", 4, |x| {
        vector("c", 16, |c| {
            let entry = k.load(x).cast(Scalar::Index);
            k.store(x * 16 + c, k.load(entry * 16 + c))
        })
    });
    let function = k.check(body, CASES);
    assert_eq!(store_widths(&function.body), [64]);
    assert_eq!(load_widths(&function.body), [16, 1].repeat(4));
}

#[test]
fn gathers_and_comparisons_use_narrow_lanes() {
    let k = Sample::new(Scalar::U8);
    let [a, b, n] = k.arguments;
    let body = vector("x", 64, |x| {
        let at = (k.load(x).cast(Scalar::Index) + x + n).clamp(a, b);
        k.store(x, (a + x).lt(n).select(k.load(at), 0))
    });
    let cases = [
        [0, 200, 9],
        [30, 3000, 50],
        [0, 9, 1 << 40],
        [5, 70, -1 << 40],
    ];
    for node in nodes(&k.check(body, &cases).body) {
        if let Kind::Compare(_, operand, _) | Kind::Binary(BinOp::Min | BinOp::Max, operand, _) =
            node.kind()
        {
            assert!(operand.lanes() == 1 || operand.scalar() != Scalar::Index);
        }
    }
}

#[test]
fn small_allocations_are_cut_into_cells() {
    let k = Sample::new(Scalar::F32);
    let [.., n] = k.arguments;
    let body = scratch(Scalar::F32, 18, |row| {
        let fill = |x: Expr| vec![Stmt::store(row, x, k.load(x))];
        let blur = |x: Expr| k.store(x, Expr::load(row, x) + Expr::load(row, x + 1));
        let fast = [
            unrolled("xo", 2, |xo| vector("x", 16, |x| fill(xo * 2 + x))),
            vector("x", 16, blur),
        ];
        let edge = [serial("x", n + 1, fill), serial("x", n, blur)];
        Stmt::either(n.ge(16).likely(), fast.concat(), edge.concat())
    });
    let function = k.check(body, &[[0, 0, 16], [0, 0, 3]]);
    let [Stmt::If { then, .. }] = &function.body[..] else {
        panic!("the arms share an allocation:\n{function}");
    };
    assert!(matches!(&then[..], [Stmt::Allocate(it)] if it.memory == Memory::Register));
    assert_eq!(store_widths(then), [2, 14, 14, 2, 16]);
}

#[test]
fn without_masks_the_taps_at_an_edge_share_a_copy_of_their_row() {
    let k = Sample::new(Scalar::U8);
    let [a, b, n] = k.arguments;
    let repeat_edge = |x: Expr| k.load(x.clamp(a, b));
    let repeat_image = |x: Expr| {
        let is_inside = (x.ge(a) & x.lt(a + b)).likely();
        k.load(is_inside.select(x, (x - a).rem_euclid(b) + a))
    };
    let zero_outside = |x: Expr| Expr::masked_load(k.input, x, x.ge(a) & x.le(b));
    for read in [
        &repeat_edge as &dyn Fn(_) -> _,
        &repeat_image,
        &zero_outside,
    ] {
        let body = vector("x", 32, |x| {
            let taps = (-2..=2).map(|dx| read(n + x + dx));
            k.store(x, taps.reduce(|sum, tap| sum * 3 + tap).unwrap())
        });
        let function = k.check_on(Cpu::X86V3, body, &[[0, 20, 0], [9, 90, 70], [0, 20, 50]]);
        let mut widths = load_widths(&function.body);
        assert!(widths.contains(&16), "the inside is copied in vectors");
        widths.retain(|&width| width > 16);
        assert_eq!(widths, [32; 5]);
        let copies = stores(&function.body).into_iter().map(|it| it.buffer);
        assert_eq!(copies.collect::<Set<_>>().len(), 2);
    }
}

#[test]
fn the_taps_of_a_loop_at_an_edge_share_a_copy_of_their_window() {
    let k = Sample::new(Scalar::U8);
    let [at, width, taps] = k.arguments;
    let repeat_edge = |x: Expr, y: Expr| k.load(x.clamp(0, width - 1) + y * width);
    let repeat_image = |x: Expr, y: Expr| k.load(x.rem_euclid(width) + y * width);
    let zero_outside =
        |x: Expr, y: Expr| Expr::masked_load(k.input, x + y * width, x.ge(0) & x.lt(width));
    let reads = [
        &repeat_edge as &dyn Fn(_, _) -> _,
        &repeat_image,
        &zero_outside,
    ];
    for (read, step) in reads.into_iter().zip([1, -1, -1]) {
        for rows in [taps - 2, Expr::index(10)] {
            let body = vector("x", 32, |x| {
                serial("j", rows, |j| {
                    serial("i", taps, |i| {
                        let total = Expr::load(k.output, x) * 3;
                        k.store(x, total + read(at + x + i * step, j))
                    })
                })
            });
            let cases = [
                [-3, 40, 0],
                [-3, 40, 2],
                [-3, 40, 11],
                [30, 50, 5],
                [0, 3, 40],
            ];
            let function = k.check_on(Cpu::X86V3, body, &cases);
            let copies = stores(&function.body).into_iter().map(|it| it.buffer);
            assert_eq!(copies.collect::<Set<_>>().len(), 2);
        }
    }
}

#[test]
fn a_clamped_row_is_copied_in_vectors_wherever_its_limits_are() {
    let k = Sample::new(Scalar::U8);
    let [a, b, n] = k.arguments;
    let limits = [20, 21, 23, 38, 52, 53, 54, 90];
    let pairs = limits
        .iter()
        .flat_map(|&low| limits.map(|high| (low, high)));
    let cases =
        Vec::from_iter(pairs.flat_map(|(low, high)| [0, 7, 21, 22].map(|at| [low, high, at])));
    let taps = |read: &dyn Fn(Expr) -> Expr, x: Expr| {
        k.load(read(n + x - 1)) * 3 + k.load(read(n + x + 1))
    };
    let row = |read: &dyn Fn(Expr) -> Expr| vector("x", 32, |x| k.store(x, taps(read, x)));
    let pixels = vector("x", 32, |x| {
        vector("c", 3, |c| {
            k.store(x * 3 + c, taps(&|x| x.clamp(a, b) * 3 + c, x))
        })
    });
    // The limits of the third need not fall on its points.
    let bodies = [
        row(&|x| x.clamp(a, b)),
        row(&|x| x.clamp(a, b) * 3 + 1),
        row(&|x| (x * 2).clamp(a, b)),
        pixels,
    ];
    for body in bodies {
        let function = k.check_on(Cpu::X86V3, body, &cases);
        let copies_vectors = |it: &&Loop| load_widths(&it.body).iter().all(|&width| width >= 8);
        assert_eq!(
            loops(&function.body)
                .into_iter()
                .filter(copies_vectors)
                .count(),
            1,
            "{function}"
        );
    }
}

#[test]
fn gathers_of_neighbours_load_them_together() {
    let k = Sample::new(Scalar::U8);
    let body = vector("x", 8, |x| {
        unrolled("c", 4, |c| {
            let entry = k.load(k.load(x).cast(Scalar::Index) * 4 + 3 - c);
            k.store(x + c * 8, entry)
        })
    });
    let widths = load_widths(&k.check(body, CASES).body);
    assert_eq!(widths.iter().filter(|&&width| width == 4).count(), 8);
}

#[test]
fn clamped_pixels_with_their_channels_are_not_gathered() {
    let k = Sample::new(Scalar::U8);
    let [a, b, n] = k.arguments;
    let body = vector("x", 16, |x| {
        vector("c", 3, |c| {
            let tap = |dx: i64| k.load((n + x + dx).clamp(a, b) * 3 + c);
            k.store(x * 3 + c, tap(-1) * 3 + tap(1))
        })
    });
    for cpu in LEVELS {
        let function = k.check_on(cpu, body.clone(), &[[0, 9, 0], [5, 90, 4], [0, 9, 30]]);
        let widths = load_widths(&function.body);
        assert_eq!(widths.iter().filter(|&&width| width == 48).count(), 2);
    }
}

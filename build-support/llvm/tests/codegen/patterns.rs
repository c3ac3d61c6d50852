//! The instructions chosen for common vector expressions, and the values that they give.

use crate::harness::{Case, LEVELS, check};
use halide_core::ir::{BinOp::*, Scalar::*, *};
use halide_core::simplify::simplify;

/// At each level, a register of the first input through `formula` takes the instructions named
/// for that level, and nothing is done lane by lane. A level marked `-` is allowed anything.
fn selects(
    instructions: [&str; 3],
    inputs: &[Scalar],
    formula: impl Fn(&mut Case, &[Expr]) -> Expr,
) {
    let case = |lanes: u32| {
        Case::map(format!("{lanes} lanes"), inputs, lanes, |case, x| {
            simplify(formula(case, x))
        })
    };
    let cases = LEVELS.map(|cpu| case(Target::x86(cpu).lanes(inputs[0])));
    check(&cases);
    for ((cpu, case), wanted) in LEVELS.into_iter().zip(&cases).zip(instructions) {
        let assembly = case.assembly(cpu);
        if wanted == "-" {
            continue;
        }
        for instruction in wanted.split_whitespace() {
            assert!(
                assembly.contains(instruction),
                "no {instruction} in\n{assembly}"
            );
        }
        for scalar in ["pextrb", "pextrw", "pinsr", "call", "idiv", "2si\t"] {
            assert!(!assembly.contains(scalar), "{scalar} in\n{assembly}");
        }
    }
}

fn interleave(parts: &[Expr]) -> Expr {
    let (ways, lanes) = (parts.len() as u32, parts[0].lanes());
    Expr::concat(parts.to_vec()).shuffle(
        (0..ways * lanes)
            .map(|i| i % ways * lanes + i / ways)
            .collect(),
    )
}

fn deinterleave(parts: &[Expr]) -> Vec<Expr> {
    let (ways, all) = (parts.len(), Expr::concat(parts.to_vec()));
    (0..ways as u32)
        .map(|way| all.shuffle((way..all.lanes()).step_by(ways).collect()))
        .collect()
}

fn sum(terms: impl IntoIterator<Item = Expr>) -> Expr {
    terms.into_iter().reduce(|sum, term| sum + term).unwrap()
}

#[test]
fn registers_are_full() {
    selects(
        ["addps %xmm", "vaddps %ymm", "vaddps %zmm"],
        &[F32, F32],
        |_, x| x[0] + x[1],
    );
    selects(["pcmpgtb", "vpblendvb", "{%k"], &[I8, I8, I8], |_, x| {
        x[0].lt(x[1]).select(x[2], x[0])
    });
    selects(["minps"; 3], &[F32, F32], |_, x| x[0].min(x[1]));
}

#[test]
fn floats_to_integers() {
    selects(["cvttps2dq"; 3], &[F32], |_, x| x[0].cast(I32));
    selects(
        ["cvttps2dq packuswb", "vpackuswb", "vpmovusdb"],
        &[F32],
        |_, x| x[0].cast(U8),
    );
    selects(["packssdw", "vpackssdw", "vpmovsdw"], &[F32], |_, x| {
        x[0].cast(I16)
    });
    selects(["cvttps2dq", "vpackusdw", "vpmovusdw"], &[F32], |_, x| {
        x[0].cast(U16)
    });
    selects(
        ["cvttps2dq", "vcvttps2dq", "vcvttps2udq"],
        &[F32],
        |_, x| x[0].cast(U32),
    );
    selects(["cvttpd2dq"; 3], &[F64], |_, x| x[0].cast(I32));
    selects(["-", "-", "vcvttpd2qq"], &[F64], |_, x| x[0].cast(I64));
    selects(["cvttps2dq"; 3], &[U8], |_, x| {
        (x[0].cast(F32) * 1.7).cast(U8)
    });
}

#[test]
fn bytes_times_one_byte_are_widened_by_a_dot_product() {
    for (bytes, by) in [(I8, -128), (I8, 127), (U8, -3)] {
        selects(["pmaddwd"; 3], &[bytes], |case, x| {
            let by = case.scalar(I8, by).cast(I16).broadcast(x[0].lanes());
            (x[0].cast(I16) * by).cast(I32)
        });
    }
}

#[test]
fn rounding_and_fusing() {
    for op in [UnOp::Floor, UnOp::RoundTiesEven] {
        selects(["addps", "vroundps", "vrndscaleps"], &[F32], |_, x| {
            x[0].unary(op)
        });
    }
    selects(["addpd", "vroundpd", "vrndscalepd"], &[F64], |_, x| {
        x[0].unary(UnOp::Ceil)
    });
    selects(["mulpd", "vfmadd", "vfmadd"], &[F32; 3], |_, x| {
        x[0].mul_add(x[1], x[2])
    });
}

#[test]
fn division() {
    selects(["pmulhuw"; 3], &[U16], |_, x| x[0] / 3);
    selects(["pmulhw"; 3], &[I16], |_, x| x[0] / 7);
    selects(["pmul"; 3], &[U8], |_, x| x[0] / 9);
    selects(["pmuludq"; 3], &[U32], |_, x| x[0] / 10);
    selects(["pmulhuw"; 3], &[U8; 3], |_, x| {
        (sum(x.iter().map(|x| x.cast(I32))) / 3).cast(U8)
    });
    selects(["mulps"; 3], &[U16; 3], |_, x| {
        (sum(x.iter().map(|x| x.cast(U32))) / 3).cast(U16)
    });
    selects(["divps"; 3], &[U16, U16], |_, x| x[0] / x[1]);
    selects(["divpd"; 3], &[I32, I32], |_, x| x[0] % x[1]);
}

#[test]
fn averages_and_differences() {
    selects(["pavgb"; 3], &[U8, U8], |_, x| {
        ((x[0].cast(I32) + x[1].cast(I32) + 1) / 2).cast(U8)
    });
    selects(["pavgw"; 3], &[U16, U16], |_, x| {
        ((x[0].cast(U32) + x[1].cast(U32) + 1) >> 1).cast(U16)
    });
    selects(
        ["pand pxor", "vpand vpxor", "vpsrlw"],
        &[U16, U16],
        |_, x| ((x[0].cast(U32) + x[1].cast(U32)) >> 1).cast(U16),
    );
    selects(["paddusb"; 3], &[U8, U8], |_, x| {
        (x[0].cast(I32) + x[1].cast(I32)).min(255).cast(U8)
    });
    selects(["psubsw"; 3], &[I16, I16], |_, x| {
        (x[0].cast(I32) - x[1].cast(I32))
            .clamp(-32768, 32767)
            .cast(I16)
    });
    selects(["psubusb"; 3], &[U8, U8], |_, x| {
        (x[0].cast(I32) - x[1].cast(I32)).max(0).cast(U8)
    });
    selects(["pminub pmaxub"; 3], &[U8, U8], |_, x| {
        (x[0].cast(I32) - x[1].cast(I32)).unary(UnOp::Abs).cast(U8)
    });
}

#[test]
fn division_through_a_reciprocal_is_exact_up_to_its_limit() {
    let cases = [3, 7, 9, 25, 49, 255, 1000, 65_535].map(|divisor: i64| {
        Case::map(format!("by {divisor}"), &[I32], 16, |_, x| {
            let multiple = x[0] % ((1 << 22) / divisor - 1) * divisor;
            Expr::concat(
                [-1, 0, 1]
                    .map(|beside: i64| (multiple + beside) / divisor)
                    .to_vec(),
            )
        })
    });
    assert!(
        cases
            .iter()
            .all(|case| case.assembly(Cpu::X86V3).contains("vmulps"))
    );
    check(&cases);
}

#[test]
fn a_fused_product_is_rounded_once() {
    // The sum is just short of halfway between two floats, and in `f64` it rounds to halfway.
    let case = Case::map("fused", &[U8], 4, |_, x| {
        let nudge = x[0].cast(F32) * 2f64.powi(-23);
        let odd = Expr::float(nudge.ty(), 2f64.powi(24) + 2.0);
        (nudge + 1.0).mul_add(-nudge + 1.0, odd)
    });
    check(&[case]);
}

#[test]
fn hints_reach_the_processor() {
    let mut case = Case::map("hints", &[F32], 16, |_, x| x[0]);
    let Stmt::For(looped) = &mut case.function.body[0] else {
        unreachable!()
    };
    let Stmt::Store(store) = looped.body[0] else {
        unreachable!()
    };
    let (buffer, index) = (store.buffer, looped.var.expr() * 1_000_000);
    let first = Stmt::Store(Store {
        mode: StoreMode::Stream,
        ..store
    });
    looped.body = vec![Stmt::Prefetch { buffer, index }, first, Stmt::StreamFence];
    for assembly in LEVELS.map(|cpu| case.assembly(cpu)) {
        assert!(
            ["prefetcht0", "movnt", "sfence"]
                .iter()
                .all(|hint| assembly.contains(hint)),
            "{assembly}"
        );
    }
    check(&[case]);
}

#[test]
fn high_products() {
    selects(["pmulhuw"; 3], &[U16, U16], |_, x| {
        ((x[0].cast(U32) * x[1].cast(U32)) >> 16).cast(U16)
    });
    selects(["pmulhw"; 3], &[I16, I16], |_, x| {
        ((x[0].cast(I32) * x[1].cast(I32)) >> 16).cast(I16)
    });
    selects(["pmulhuw"; 3], &[U16], |_, x| {
        ((x[0].cast(U32) * 1234) >> 12).cast(U16)
    });
    selects(["", "vpmulhrsw", "vpmulhrsw"], &[I16, I16], |_, x| {
        ((x[0].cast(I32) * x[1].cast(I32) + 16384) >> 15).cast(I16)
    });
}

#[test]
fn saturating_packs() {
    selects(["packuswb"; 3], &[I16, I16], |_, x| {
        Expr::concat(x.to_vec()).clamp(0, 255).cast(U8)
    });
    selects(["packssdw"; 3], &[I32, I32], |_, x| {
        Expr::concat(x.to_vec()).clamp(-32768, 32767).cast(I16)
    });
    selects(["packuswb"; 3], &[I32; 4], |_, x| {
        Expr::concat(x.to_vec()).clamp(0, 255).cast(U8)
    });
    selects(["", "vpackusdw", "vpackusdw"], &[I32, I32], |_, x| {
        Expr::concat(x.to_vec()).clamp(0, 65535).cast(U16)
    });
}

#[test]
fn dot_products() {
    let wide = |x: Expr| x.cast(I32);
    selects(["pmaddwd"; 3], &[I16, I16], |_, x| {
        (wide(x[0]) * wide(x[1])).reduce(Add, x[0].lanes() / 2)
    });
    selects(["pmaddwd"; 3], &[I16; 4], |_, x| {
        wide(x[0]) * wide(x[1]) + wide(x[2]) * wide(x[3])
    });
    selects(["pmaddwd"; 3], &[U8; 4], |_, x| {
        sum(x
            .iter()
            .zip([900, -2000, 7000, 311])
            .map(|(&x, by)| wide(x) * by))
    });
    selects(["pmaddwd"; 3], &[U8, I8], |_, x| {
        (wide(x[0]) * wide(x[1])).reduce(Add, x[0].lanes() / 4)
    });
    selects(["pmullw", "vpmaddubsw", "vpmaddubsw"], &[U8; 4], |_, x| {
        (sum(x.iter().zip([11, 53, 53, 11]).map(|(&x, by)| wide(x) * by)) >> 7).cast(U8)
    });
    selects(["", "vpmaddubsw", "vpmaddubsw"], &[U8], |_, x| {
        x[0].cast(U16).reduce(Add, x[0].lanes() / 2)
    });
    selects(["psadbw"; 3], &[U8], |_, x| wide(x[0]).reduce(Add, 1));
    selects(["psadbw"; 3], &[U8, U8], |_, x| {
        (wide(x[0]) - wide(x[1])).unary(UnOp::Abs).reduce(Add, 1)
    });
}

#[test]
fn tables_and_gathers() {
    let look_up = |scalar, entries: i64| {
        move |case: &mut Case, x: &[Expr]| {
            Expr::load(
                case.table(scalar, entries as usize),
                (x[0] & (entries - 1)).cast(Index),
            )
        }
    };
    selects(["-", "vpshufb", "vpshufb"], &[U8], look_up(U8, 16));
    selects(["-", "vpshufb", "vperm"], &[U8], look_up(U8, 256));
    selects(["-", "vpshufb", "vpermw"], &[U16], look_up(U16, 32));
    selects(["-", "vperm", "vperm"], &[I32], look_up(F32, 16));
    selects(["-", "-", "vperm"], &[U16], look_up(U8, 1024));
    selects(
        ["-", "vgatherdps", "vgatherdps"],
        &[I32],
        look_up(F32, 1024),
    );
    selects(["-", "-", "vpgatherdd"], &[U16], look_up(U16, 4096));
}

#[test]
fn interleaving() {
    let widest = match halide_llvm::version().unwrap().major {
        21 => "vpunpcklbw",
        _ => "vperm",
    };
    selects(["punpcklbw", "vpunpcklbw", widest], &[U8; 2], |_, x| {
        interleave(x)
    });
    selects(["-", "vpshufb", "vpshufb"], &[U8; 3], |_, x| interleave(x));
    selects(["punpcklwd", "vpunpcklwd", "vperm"], &[U8; 4], |_, x| {
        interleave(x)
    });
    selects(["", "", "vperm"], &[U16; 2], |_, x| interleave(x));
    selects(["", "", "vperm"], &[U16; 3], |_, x| interleave(x));
    selects(["", "", "vperm"], &[F32; 3], |_, x| interleave(x));
    selects(["unpcklps", "vunpcklps", "vperm"], &[F32; 4], |_, x| {
        interleave(x)
    });
}

#[test]
fn deinterleaving() {
    let mixed = |_: &mut Case, x: &[Expr]| {
        deinterleave(x)
            .into_iter()
            .reduce(|all, part| all + all - part)
            .unwrap()
    };
    selects(["packuswb", "vpshufb", "vpshufb"], &[U8; 2], mixed);
    selects(["-", "vpshufb", "vpshufb"], &[U8; 3], mixed);
    selects(["packuswb", "vpshufb", "vpshufb"], &[U8; 4], mixed);
    selects(["", "", "vperm"], &[U16; 2], mixed);
    selects(["", "", "vperm"], &[U16; 3], mixed);
    selects(["", "", "vperm"], &[F32; 3], mixed);
    selects(["", "", "vperm"], &[F32; 4], mixed);
    let widened = |to| {
        move |_: &mut Case, x: &[Expr]| sum(deinterleave(x).into_iter().map(|part| part.cast(to)))
    };
    selects(["psrlw"; 3], &[U8; 2], widened(U16));
    selects(["psrad"; 3], &[I16; 2], widened(I32));
    selects(["psrld"; 3], &[U8; 4], widened(F32));
    selects(["-", "vpermd", "vperm"], &[U8; 3], widened(F32));
}

#[test]
fn indices_of_a_histogram_pass_through_memory() {
    let cases = ["combined", "unrolled"].map(|name| {
        let mut case = Case::new(name);
        let (pixels, counts) = (
            case.random_buffer(U8, 32, false),
            case.random_buffer(U32, 256, true),
        );
        let bins = Expr::load(pixels, Expr::ramp(Expr::index(0), 1, 32)) / 3;
        let count = |bins: Expr| {
            let (index, value) = (bins.cast(Index), Expr::int(U32.lanes(bins.lanes()), 1));
            let (mask, mode) = (Expr::bool(true), StoreMode::Combine(Add));
            Stmt::Store(Store {
                buffer: counts,
                index,
                value,
                mask,
                mode,
            })
        };
        case.with_body(match name {
            "combined" => vec![count(bins)],
            _ => (0..32)
                .map(|lane| count(bins.shuffle(vec![lane])))
                .collect(),
        })
    });
    for case in &cases {
        let assembly = case.assembly(Cpu::X86V3);
        assert!(
            !assembly.contains("pextr") && assembly.matches("incl").count() == 32,
            "{assembly}"
        );
    }
    check(&cases);
}

/// A pattern that looks only at a cast's width could take a float for an integer.
#[test]
fn the_shapes_of_patterns_can_be_cast_to_every_type() {
    type Shape = fn(Expr, Expr) -> Expr;
    let shapes: [Shape; 4] = [
        |x, weight| x * weight,
        |x, weight| x * weight + x * 3,
        |x, weight| (x * weight) >> 4,
        |x, _| x.shuffle((0..x.lanes()).step_by(2).collect()),
    ];
    let mut cases = Vec::new();
    for (narrow, wide) in [(U8, U16), (I8, I16), (I16, I32)] {
        for to in [U8, I16, U32, I32, I64, F32, F64] {
            for (number, shape) in shapes.iter().enumerate() {
                let name = format!("shape {number} of {wide} as {to}");
                cases.push(Case::map(name, &[narrow], 16, |case, x| {
                    let weight = case.scalar(narrow, -3).cast(wide).broadcast(16);
                    shape(x[0].cast(wide), weight).cast(to)
                }));
            }
        }
    }
    check(&cases);
}

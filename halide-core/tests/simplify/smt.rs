//! Scalar expressions in SMT-LIB: `Index` as exact integers, data as bit-vectors, floats as IEEE.

use halide_core::ir::{BinOp, CmpOp, Expr, Kind, Scalar, UnOp};
use std::io::Write;
use std::process::{Command, Stdio};

/// That `before` equals `after` wherever `given` holds.
pub struct Claim {
    pub given: Expr,
    pub before: Expr,
    pub after: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Proved,
    Refuted,
    Undecided,
}

/// z3's measure of work, which unlike time is the same on every machine.
const WORK_LIMIT: u32 = 10_000_000;

/// Asks z3 about each claim.
pub fn judge(claims: &[Claim]) -> Vec<Verdict> {
    let script: String = claims.iter().map(query).collect();
    let mut solver = Command::new("z3")
        .arg("-in")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("the proofs need `z3` on the PATH");
    let mut input = solver.stdin.take().unwrap();
    let writer = std::thread::spawn(move || input.write_all(script.as_bytes()));
    let output = String::from_utf8(solver.wait_with_output().unwrap().stdout).unwrap();
    writer.join().unwrap().unwrap();
    let verdict = |line: &str| match line {
        "unsat" => Verdict::Proved,
        "sat" => Verdict::Refuted,
        "unknown" => Verdict::Undecided,
        _ => panic!("z3 says {line}"),
    };
    let verdicts: Vec<_> = output.lines().map(verdict).collect();
    assert_eq!(verdicts.len(), claims.len());
    verdicts
}

fn query(
    &Claim {
        given,
        before,
        after,
    }: &Claim,
) -> String {
    let mut text = format!("(push)\n(set-option :rlimit {WORK_LIMIT})\n");
    for var in given.select(before, after).vars() {
        text += &format!("(declare-const {} {})\n", var.name(), sort(var.ty().scalar));
    }
    let (given, before, after) = (term(given), term(before), term(after));
    text + &format!(
        "(assert (and {given} (distinct {before} {after})))\n(check-sat-using (then simplify solve-eqs (if is-qfbv qfbv smt)))\n(set-option :rlimit 0)\n(pop)\n"
    )
}

fn sort(scalar: Scalar) -> String {
    match scalar {
        Scalar::Bool => "Bool".into(),
        Scalar::Index => "Int".into(),
        Scalar::F32 | Scalar::F64 => format!("Float{}", scalar.bits()),
        _ => format!("(_ BitVec {})", scalar.bits()),
    }
}

fn integer(scalar: Scalar, value: i128) -> String {
    match scalar {
        Scalar::Bool => (value != 0).to_string(),
        Scalar::Index if value < 0 => format!("(- {})", -value),
        Scalar::Index => value.to_string(),
        _ => format!(
            "(_ bv{} {})",
            value.rem_euclid(1 << scalar.bits()),
            scalar.bits()
        ),
    }
}

fn term(expr: Expr) -> String {
    let scalar = expr.scalar();
    match *expr.kind() {
        Kind::Int(value) => integer(scalar, value),
        Kind::Float(bits) if scalar == Scalar::F64 => format!("((_ to_fp 11 53) (_ bv{bits} 64))"),
        Kind::Float(bits) => format!(
            "((_ to_fp 8 24) (_ bv{} 32))",
            (f64::from_bits(bits) as f32).to_bits()
        ),
        Kind::Var(var) => var.name().into(),
        Kind::Unary(op, a) => format!("(let ((a {})) {})", term(a), unary(op, scalar)),
        Kind::Binary(op, a, b) => format!(
            "(let ((a {}) (b {})) {})",
            term(a),
            term(b),
            binary(op, scalar)
        ),
        Kind::Compare(op, a, b) => format!(
            "(let ((a {}) (b {})) {})",
            term(a),
            term(b),
            comparison(op, a.scalar())
        ),
        Kind::Select(condition, a, b) => {
            format!("(ite {} {} {})", term(condition), term(a), term(b))
        }
        _ => panic!("{expr} has no translation"),
    }
}

/// The operation on `a`.
fn unary(op: UnOp, scalar: Scalar) -> String {
    let number = |value: u32| integer(scalar, value.into());
    let is_set = |bit: u32| format!("(= ((_ extract {bit} {bit}) a) #b1)");
    let bits = 0..scalar.bits();
    match (op, scalar) {
        (UnOp::Likely, _) => "a".into(),
        (UnOp::Not, Scalar::Bool) => "(not a)".into(),
        (UnOp::Not, _) => "(bvnot a)".into(),
        (UnOp::Neg, Scalar::F32 | Scalar::F64) => "(fp.neg a)".into(),
        (UnOp::Abs, Scalar::F32 | Scalar::F64) => "(fp.abs a)".into(),
        (UnOp::Abs, Scalar::Index) => "(abs a)".into(),
        (UnOp::Abs, _) if scalar.is_unsigned() => "a".into(),
        (UnOp::Abs, _) => format!("(ite (bvslt a {}) (bvneg a) a)", number(0)),
        (UnOp::CountOnes, _) => bits.fold(number(0), |sum, bit| {
            format!(
                "(bvadd {sum} (ite {} {} {}))",
                is_set(bit),
                number(1),
                number(0)
            )
        }),
        (UnOp::TrailingZeros, _) => bits.rfold(number(scalar.bits()), |rest, bit| {
            format!("(ite {} {} {rest})", is_set(bit), number(bit))
        }),
        _ => panic!("{op:?} has no translation"),
    }
}

/// The operation on `a` and `b`.
fn binary(op: BinOp, scalar: Scalar) -> String {
    use BinOp::*;
    let less = comparison(CmpOp::Lt, scalar);
    let text = match (op, scalar) {
        (Min, _) => return format!("(ite {less} a b)"),
        (Max, _) => return format!("(ite (let ((a b) (b a)) {less}) a b)"),
        (And, Scalar::Bool) => "(and a b)",
        (Or, Scalar::Bool) => "(or a b)",
        (Xor, Scalar::Bool) => "(xor a b)",
        (Add, Scalar::F32 | Scalar::F64) => "(fp.add RNE a b)",
        (Sub, Scalar::F32 | Scalar::F64) => "(fp.sub RNE a b)",
        (Mul, Scalar::F32 | Scalar::F64) => "(fp.mul RNE a b)",
        (Add, Scalar::Index) => "(+ a b)",
        (Sub, Scalar::Index) => "(- a b)",
        (Mul, Scalar::Index) => "(* a b)",
        (Div, Scalar::Index) => "(ite (< a 0) (- (div (- a) b)) (div a b))",
        (Rem, Scalar::Index) => "(ite (< a 0) (- (mod (- a) b)) (mod a b))",
        (DivEuclid, Scalar::Index) => "(div a b)",
        (RemEuclid, Scalar::Index) => "(mod a b)",
        (Add, _) => "(bvadd a b)",
        (Sub, _) => "(bvsub a b)",
        (Mul, _) => "(bvmul a b)",
        (And, _) => "(bvand a b)",
        (Or, _) => "(bvor a b)",
        (Xor, _) => "(bvxor a b)",
        (Shl, _) => "(bvshl a (bvand b TOP))",
        (Shr, _) if scalar.is_unsigned() => "(bvlshr a (bvand b TOP))",
        (Shr, _) => "(bvashr a (bvand b TOP))",
        (Div | DivEuclid, _) if scalar.is_unsigned() => "(bvudiv a b)",
        (Rem | RemEuclid, _) if scalar.is_unsigned() => "(bvurem a b)",
        (Div, _) => "(bvsdiv a b)",
        (Rem, _) => "(bvsrem a b)",
        (DivEuclid, _) => {
            "(bvsub (bvsdiv a b) (ite (bvslt (bvsrem a b) ZERO) (ite (bvslt b ZERO) (bvneg ONE) ONE) ZERO))"
        }
        (RemEuclid, _) => {
            "(bvadd (bvsrem a b) (ite (bvslt (bvsrem a b) ZERO) (ite (bvslt b ZERO) (bvneg b) b) ZERO))"
        }
        _ => panic!("{op:?} has no translation"),
    };
    let text = if matches!(op, Div | Rem | DivEuclid | RemEuclid) {
        format!("(ite (= b ZERO) ZERO {text})")
    } else {
        text.into()
    };
    let constants = [("ZERO", 0), ("ONE", 1), ("TOP", scalar.bits() - 1)];
    constants.iter().fold(text, |text, &(name, value)| {
        text.replace(name, &integer(scalar, value.into()))
    })
}

/// The comparison of `a` with `b`.
fn comparison(op: CmpOp, scalar: Scalar) -> String {
    let [equal, less, at_most] = match scalar {
        Scalar::F32 | Scalar::F64 => ["fp.eq", "fp.lt", "fp.leq"],
        Scalar::Index => ["=", "<", "<="],
        _ if scalar.is_signed() => ["=", "bvslt", "bvsle"],
        _ => ["=", "bvult", "bvule"],
    };
    match op {
        CmpOp::Eq => format!("({equal} a b)"),
        CmpOp::Ne => format!("(not ({equal} a b))"),
        CmpOp::Lt => format!("({less} a b)"),
        CmpOp::Le => format!("({at_most} a b)"),
    }
}

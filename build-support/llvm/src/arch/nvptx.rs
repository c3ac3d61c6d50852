//! NVIDIA's GPUs, through PTX, which their driver compiles further.

use super::{Architecture, Platform};
use crate::text::{Builder, Element, Ty, Value};
use halide_ir::{BinOp, Scalar, Target};

/// Pascal, and the PTX of CUDA 9: the oldest that have both `shfl.sync` and atomic sums of `f64`.
pub struct Nvptx;

impl Nvptx {
    pub fn platform() -> Platform {
        Platform {
            triple: Target::gpu().triple,
            cpu: Nvptx.cpu(),
            features: Nvptx.features(),
            abi: "",
            frames: "",
            is_static: false,
        }
    }
}

impl Architecture for Nvptx {
    fn cpu(&self) -> &'static str {
        "sm_60"
    }

    fn features(&self) -> &'static str {
        "+ptx60"
    }

    fn relaxed_binary(&self, b: &Builder<'_>, op: BinOp, x: Value, y: Value) -> Option<Value> {
        match op {
            BinOp::Min => Some(b.overloaded("minnum", &[x, y])),
            BinOp::Max => Some(b.overloaded("maxnum", &[x, y])),
            BinOp::Div if x.ty.element == Element::F32 && !y.is_constant() => {
                let reciprocal = b.intrinsic("nvvm.rcp.approx.ftz.f", y.ty, &[y]);
                Some(b.op("fmul contract", x, reciprocal))
            }
            _ => None,
        }
    }

    fn relaxed_root(&self, b: &Builder<'_>, x: Value) -> Option<Value> {
        (x.ty.element == Element::F32).then(|| b.intrinsic("nvvm.sqrt.approx.f", x.ty, &[x]))
    }

    /// From `f32` to 32 bits, PTX's conversion saturates and takes a NaN to 0, as Rust's does.
    fn saturating_cast(&self, b: &Builder<'_>, x: Value, to: Scalar) -> Option<Value> {
        if x.ty.element != Element::F32 || to.bits() > 32 {
            return None;
        }
        let (sign, (min, max)) = (if to.is_signed() { 's' } else { 'u' }, to.limits());
        let convert = format!("cvt.rzi.{sign}32.f32 $0, $1;");
        let whole = b.assembly(Ty::I32, &convert, "=r,f", x);
        let raised = b.overloaded(&format!("{sign}max"), &[whole, Value::i32(min)]);
        let clamped = b.overloaded(&format!("{sign}min"), &[raised, Value::i32(max)]);
        Some(b.resize(clamped, to.bits(), false))
    }
}

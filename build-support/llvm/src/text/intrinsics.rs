//! Calls of intrinsics. Every signature that depends on LLVM's version is here.

use super::{Builder, Tag, Ty, Value, list};

/// From this version, masked accesses take their alignment as an attribute of the address, and
/// lifetime markers take no size.
const FEWER_OPERANDS_SINCE: u32 = 22;

impl Builder<'_> {
    /// Calls `llvm.{name}`.
    pub fn intrinsic(&self, name: &str, result: Ty, arguments: &[Value]) -> Value {
        let call = self.declared(name, &result.to_string(), arguments, None);
        self.value(result, format_args!("{call}"))
    }

    pub fn intrinsic_void(&self, name: &str, arguments: &[Value]) {
        self.line(format_args!(
            "{}",
            self.declared(name, "void", arguments, None)
        ));
    }

    /// Calls an intrinsic that is overloaded on its first argument's type, and returns that type.
    pub fn overloaded(&self, name: &str, arguments: &[Value]) -> Value {
        let ty = arguments[0].ty;
        self.intrinsic(&format!("{name}.{}", ty.mangled()), ty, arguments)
    }

    /// The product of two unsigned scalars, and whether it overflowed.
    pub fn checked_product(&self, a: Value, b: Value) -> (Value, Value) {
        let pair_ty = format!("{{{}, i1}}", a.ty);
        let name = format!("umul.with.overflow.{}", a.ty.mangled());
        let call = self.declared(&name, &pair_ty, &[a, b], None);
        let pair = self.value(a.ty, format_args!("{call}")).bare();
        (
            self.value(a.ty, format_args!("extractvalue {pair_ty} {pair}, 0")),
            self.value(Ty::BOOL, format_args!("extractvalue {pair_ty} {pair}, 1")),
        )
    }

    /// Loads from one address, or gathers from a vector of them. Masked lanes are zero.
    pub fn masked_load(&self, ty: Ty, address: Value, mask: Value, tag: Tag) -> Value {
        let name = if address.ty.lanes == 1 {
            "load"
        } else {
            "gather"
        };
        let arguments = vec![address, mask, ty.zero()];
        let call = self.masked_access(name, ty, &ty.to_string(), arguments, 0);
        self.value(ty, format_args!("{call}{tag}"))
    }

    /// Stores at one address, or scatters to a vector of them.
    pub fn masked_store(&self, value: Value, address: Value, mask: Value, tag: Tag) {
        let name = if address.ty.lanes == 1 {
            "store"
        } else {
            "scatter"
        };
        let call = self.masked_access(name, value.ty, "void", vec![value, address, mask], 1);
        self.line(format_args!("{call}{tag}"));
    }

    /// Marks the `start` or `end` of the use of a stack slot.
    pub fn lifetime(&self, edge: &str, slot: Value, bytes: u64) {
        let name = format!("lifetime.{edge}.p0");
        if self.unit.llvm_major >= FEWER_OPERANDS_SINCE {
            self.intrinsic_void(&name, &[slot]);
        } else {
            self.intrinsic_void(&name, &[Value::i64(bytes), slot]);
        }
    }

    pub fn copy(&self, to: Value, from: Value, bytes: Value) {
        let name = format!("memcpy.p0.p0.{}", bytes.ty.mangled());
        self.intrinsic_void(&name, &[to, from, bytes, Ty::BOOL.zero()]);
    }

    /// Fetches data for reading, into every level of the cache.
    pub fn prefetch(&self, address: Value) {
        let (read, keep, data) = (Value::i32(0), Value::i32(3), Value::i32(1));
        self.intrinsic_void("prefetch.p0", &[address, read, keep, data]);
    }

    fn masked_access(
        &self,
        name: &str,
        ty: Ty,
        result: &str,
        mut arguments: Vec<Value>,
        address: usize,
    ) -> String {
        let name = format!(
            "masked.{name}.{}.{}",
            ty.mangled(),
            arguments[address].ty.mangled()
        );
        if self.unit.llvm_major >= FEWER_OPERANDS_SINCE {
            return self.declared(&name, result, &arguments, Some((address, ty.lane_bytes())));
        }
        arguments.insert(address + 1, Value::i32(ty.lane_bytes()));
        self.declared(&name, result, &arguments, None)
    }

    /// Declares an intrinsic and gives the text of a call. `aligned` is an argument and its alignment.
    fn declared(
        &self,
        name: &str,
        result: &str,
        arguments: &[Value],
        aligned: Option<(usize, u32)>,
    ) -> String {
        let types = list(arguments, |argument| argument.ty.to_string());
        self.unit
            .declare(format!("declare {result} @llvm.{name}({types})\n"));
        let arguments = list(
            arguments.iter().enumerate(),
            |(i, argument)| match aligned {
                Some((at, align)) if at == i => {
                    format!("{} align {align} {}", argument.ty, argument.bare())
                }
                _ => argument.to_string(),
            },
        );
        format!("call {result} @llvm.{name}({arguments})")
    }
}

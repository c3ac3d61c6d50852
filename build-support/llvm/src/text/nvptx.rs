//! What only NVIDIA's GPUs have.

use super::{Builder, Ty, Unit, Value};

impl Builder<'_> {
    /// Reads one of PTX's special registers, whose value is below `limit`.
    pub fn special_register(&self, name: &str, limit: i64) -> Value {
        let name = format!("@llvm.nvvm.read.ptx.sreg.{name}");
        self.unit.declare(format!("declare i32 {name}()\n"));
        let call = format_args!("call range(i32 0, {limit}) i32 {name}()");
        self.value(Ty::I32, call)
    }

    /// The start of the shared memory whose size the launch gives, aligned to 16 bytes.
    pub fn block_memory(&self) -> Value {
        let declaration = "@block_memory = external addrspace(3) global [0 x i8], align 16\n";
        self.unit.declare(declaration.into());
        let cast = format_args!("addrspacecast ptr addrspace(3) @block_memory to ptr");
        self.value(Ty::POINTER, cast)
    }

    /// Waits for the block's other threads, and orders their accesses to memory.
    pub fn barrier(&self) {
        self.intrinsic_void("nvvm.barrier.cta.sync.aligned.all", &[Value::i32(0)]);
    }

    /// The same `i32`, of which LLVM then knows nothing.
    pub fn opaque(&self, value: Value) -> Value {
        self.assembly(Ty::I32, "mov.b32 $0, $1;", "=r,r", value)
    }

    /// An instruction that is a pure function of its operand.
    pub fn assembly(&self, result: Ty, text: &str, constraints: &str, operand: Value) -> Value {
        let [text, constraints] = [text, constraints].map(Unit::quoted);
        let purity = "nounwind willreturn memory(none)";
        let call = format_args!("call {result} asm {text}, {constraints}({operand}) {purity}");
        self.value(result, call)
    }
}

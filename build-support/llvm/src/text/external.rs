//! Calls of symbols that the linker finds.

use super::{Builder, Ty, Unit, Value, list};

impl Builder<'_> {
    /// Each argument comes with its attribute. LLVM must not take the symbol for a C library
    /// function that it knows, and fold it to a slightly different result.
    pub fn call_external(&self, symbol: &str, result: Ty, arguments: &[(Value, &str)]) -> Value {
        let symbol = Unit::quoted(symbol);
        let types = list(arguments, |(value, attribute)| {
            format!("{} {attribute}", value.ty)
        });
        self.unit
            .declare(format!("declare {result} @{symbol}({types})\n"));
        let arguments = list(arguments, |(value, attribute)| {
            format!("{} {attribute} {}", value.ty, value.bare())
        });
        self.value(
            result,
            format_args!("call {result} @{symbol}({arguments}) nounwind nobuiltin"),
        )
    }
}

//! An architecture on which LLVM alone picks the instructions.

use super::{Architecture, Platform};
use halide_core::ir::Target;

pub struct Portable {
    platform: Platform,
    has_rounding: bool,
}

impl Portable {
    pub fn new(target: &Target, platform: Platform) -> Portable {
        let has_rounding = target.arch() == "wasm32";
        Portable {
            platform,
            has_rounding,
        }
    }
}

impl Architecture for Portable {
    fn cpu(&self) -> &'static str {
        self.platform.cpu
    }

    fn features(&self) -> &'static str {
        self.platform.features
    }

    fn has_rounding(&self) -> bool {
        self.has_rounding
    }
}

//! An architecture on which LLVM alone picks the instructions.

use super::{Architecture, Platform};
use crate::text::{Builder, Value};
use halide_ir::{Scalar, Target};

pub struct Portable {
    platform: Platform,
    is_arm: bool,
}

impl Portable {
    pub fn new(target: &Target, platform: Platform) -> Portable {
        Portable {
            platform,
            is_arm: target.arch() == "arm",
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

    fn attributes(&self) -> String {
        self.platform.frames.to_owned()
    }

    fn saturating_cast(&self, b: &Builder<'_>, x: Value, to: Scalar) -> Option<Value> {
        self.is_arm.then(|| super::arm::casts::saturate(b, x, to))
    }
}

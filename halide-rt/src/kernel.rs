//! What a `#[kernel]` is told about its launch, and what it says about itself.

use crate::{Region, ScalarType};

/// The region of a launch, for an element kernel's parameter `context`.
///
/// For buffers that are [within](Region::within) a larger image, it is that image's.
/// A dimension that the buffers lack starts at 0 and has an extent of 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct KernelContext {
    /// The least `x`, `y` and `z`.
    pub mins: [i32; 3],
    /// How many values `x`, `y` and `z` each take.
    pub extents: [i32; 3],
}

impl KernelContext {
    /// What a launch over `region` passes, for calling the kernel as a function.
    pub fn new<const N: usize>(region: Region<N>) -> KernelContext {
        const {
            assert!(
                matches!(N, 1..=3),
                "a kernel's buffers have one to three dimensions"
            )
        };
        let (region, mut mins, mut extents) = (region.whole(), [0; 3], [1; 3]);
        mins[..N].copy_from_slice(&region.mins());
        extents[..N].copy_from_slice(&region.extents().map(|extent| extent as i32));
        KernelContext { mins, extents }
    }

    /// How many values `x` takes.
    pub fn width(self) -> i32 {
        self.extents[0]
    }

    /// How many values `y` takes.
    pub fn height(self) -> i32 {
        self.extents[1]
    }

    /// How many values `z` takes.
    pub fn depth(self) -> i32 {
        self.extents[2]
    }
}

/// The description of an element kernel: `fade::METADATA`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelMetadata {
    /// The name of the function.
    pub name: &'static str,
    /// Its place among the kernels of its module, from 0.
    pub ordinal: u32,
    /// The union of the constants below that apply. All but `REDUCE` have RenderScript's values.
    pub signature: u32,
    /// The parameters that are elements of a buffer.
    pub inputs: &'static [KernelSlot],
    /// The element that it returns or writes, or the results of a reduction.
    pub outputs: &'static [KernelSlot],
    /// The uniforms that are whole buffers.
    pub gathered: &'static [KernelSlot],
    /// The other uniforms, laid out as the fields of one `#[repr(C)]` struct. Each
    /// [part](crate::ArgumentMetadata) of a compound one has a slot, named as in `settings.gain`.
    pub uniforms: &'static [KernelSlot],
    /// The size of that struct.
    pub uniform_bytes: usize,
}

impl KernelMetadata {
    /// It has an input.
    pub const IN: u32 = 0x01;
    /// It has an output.
    pub const OUT: u32 = 0x02;
    /// It has a uniform.
    pub const USR: u32 = 0x04;
    /// It takes `x`.
    pub const X: u32 = 0x08;
    /// It takes `y`.
    pub const Y: u32 = 0x10;
    /// It takes elements by value and returns one.
    pub const KERNEL: u32 = 0x20;
    /// It takes `z`.
    pub const Z: u32 = 0x40;
    /// It takes a [`KernelContext`].
    pub const CONTEXT: u32 = 0x80;
    /// It is a reduction.
    pub const REDUCE: u32 = 0x100;
}

/// One input, output or uniform of an element kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelSlot {
    /// The parameter's name. What is returned is `output`, or of a reduction `result`.
    pub name: &'static str,
    /// The type of each component.
    pub scalar: ScalarType,
    /// The scalars in one element: 4 for `[u8; 4]`.
    pub components: usize,
    /// The dimensions of a gathered buffer, and otherwise 0.
    pub dimensions: usize,
    /// The first byte of a uniform, and otherwise 0.
    pub offset: usize,
}

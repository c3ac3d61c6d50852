//! Kernels, which run on a device, and the statements with which the host drives them.
//!
//! A buffer that a kernel uses is *mirrored*: it may have memory on the host and on the device, and
//! the runtime knows which is newer. A [`Launch`] brings its buffers to the device, and a
//! [`Stmt::UseOnHost`](super::Stmt::UseOnHost) brings one back. Each copies only if it must. A fresh
//! allocation holds nothing, so its first use copies nothing. Every buffer parameter of a function
//! with kernels is mirrored, and so is every allocation in [`Memory::Device`](super::Memory::Device)
//! or [`Memory::Mirrored`](super::Memory::Mirrored).

use super::{Block, Buffer, CapturedBuffer, Expr, Var};
use halide_manifest::diagnostic::Span;

/// The code of one thread of one block.
///
/// The body holds only `Let`, `Store`, `If`, serial `For`, `Produce`, `Barrier`, `Exchange`, and
/// `Allocate` of constant size on the stack or in registers, which is private to the thread. It may
/// load from the function's constants, which the device's code then embeds. It calls nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Kernel {
    /// A C identifier that no other kernel of the function has.
    pub name: String,
    /// The directive that made its outermost loop.
    pub span: Span,
    /// Scalars that are the same for all threads.
    pub parameters: Vec<Var>,
    /// Buffers in global memory. One that is written overlaps no other.
    pub buffers: Vec<CapturedBuffer>,
    /// The `Index`es of the block in the grid, from 0.
    pub block: [Var; 3],
    /// The `Index`es of the thread in its block, from 0. Warps are cut along the first.
    pub thread: [Var; 3],
    /// The extents of a block, if they are the same in every launch.
    pub threads: Option<[u32; 3]>,
    pub shared: Vec<SharedBuffer>,
    /// Whether an `Index` may be held in 32 bits and wrap. The host has checked that the operands of
    /// everything but sums, products and selections then have their exact values, as do the ends of
    /// loops. Addresses are exact too, and at least 2²⁵ short of the limits of `i32`.
    pub narrow: bool,
    /// Set for a kernel that only unusual arguments need, which is best loaded on first use.
    pub rare: bool,
    pub body: Block,
}

/// A part of a block's shared memory, unwritten at first.
///
/// Two may overlap if a barrier stands between their uses. A write to one then leaves the other
/// unwritten. The expressions use only the kernel's parameters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SharedBuffer {
    pub buffer: Buffer,
    /// In bytes.
    pub offset: Expr,
    pub elements: Expr,
}

/// Queues a kernel, which runs after all earlier ones. The host does not wait for it.
///
/// If the device refuses, this reports why, frees everything and returns the runtime's code.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    /// A position in [`Function::kernels`](super::Function::kernels).
    pub kernel: usize,
    /// The numbers of blocks, which may exceed a device's limits. One below 1 runs nothing.
    pub grid: [Expr; 3],
    /// The extents of a block, each at least 1.
    pub threads: [Expr; 3],
    pub shared_bytes: Expr,
    /// One for each of the kernel's parameters.
    pub values: Vec<Expr>,
    /// One for each of the kernel's buffers.
    pub buffers: Vec<CapturedBuffer>,
}

/// A warp shuffle, which every thread of the block reaches together. It orders no memory.
///
/// The block's first axis is cut into groups of `width` threads, a power of two that divides its
/// extent. `result` is bound to the scalar `value` of the thread at `lane` in this thread's group,
/// where `lane` is an `Index` in `0..width`. The value may be an unwritten one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exchange {
    pub result: Var,
    pub value: Expr,
    pub lane: Expr,
    pub width: u32,
}

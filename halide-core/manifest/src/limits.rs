//! How large a program can be. Each limit is far above what real programs need.

/// Instances of one generic pipeline.
pub const INSTANCES: usize = 256;
/// Stages in a pipeline, and also those that one schedule adds.
pub const STAGES: usize = 4096;
/// Updates of one stage, and assignments in one update.
pub const UPDATES: usize = 1024;
/// Directives in one schedule.
pub const DIRECTIVES: usize = 1 << 16;
/// Dimensions of a stage or a buffer.
pub const DIMENSIONS: usize = 8;
/// Scalars in the value of a stage, or in an element.
pub const COMPONENTS: usize = 256;
/// Elements and discriminants in a struct, or any other compound argument or result.
pub const PARTS: usize = 256;
/// Scalars in any other array or tuple.
pub const ELEMENTS: usize = 1 << 20;
/// Items of a returned list, which is a limit at run time.
pub const LIST_ITEMS: i64 = i32::MAX as i64;
/// Iterations of one loop that runs at build time.
pub const ITERATIONS: usize = 1 << 16;
/// Tests of a `while` loop's condition, or of its `break`s, that are decided at run time.
pub const UNDECIDED: usize = 256;
/// The same, if the loop defines stages. Each pass may read those of any earlier one, so the time to
/// unroll it grows with the cube of this.
pub const UNDECIDED_STEPS: usize = 32;
/// Expressions evaluated at build time, in the algorithm or in one schedule.
pub const STEPS: usize = 2_000_000;
/// Levels of nesting in the source, where each operator of `a + b + c` counts as one.
pub const NESTING: usize = 400;
/// Calls of helpers and closures inside each other, and constants defined by each other.
pub const CALLS: usize = 64;
/// Operations in a row that lead to one value, once loops are unrolled.
pub const DEPTH: u32 = 10_000;

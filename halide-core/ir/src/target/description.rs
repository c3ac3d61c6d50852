//! What the compiler knows of a kind of processor. The values are in `processors.rs`.

use super::{Cpu, Prices};

/// One level of one architecture, or the GPU.
///
/// The automatic scheduler, the optimiser and the code generator all decide by these fields, so what
/// one of them counts on is what the next one does.
#[derive(Clone, Copy, Debug)]
pub struct Description {
    /// As [`Target::arch`](super::Target::arch) names it.
    pub arch: &'static str,
    pub level: Cpu,
    /// Which of the architecture's triples have this level. Above the baseline, they are those on
    /// which a program can ask whether the processor has it.
    pub is_for: fn(triple: &str) -> bool,
    /// What code may use beyond the level below, by Rust's names. Dispatch asks for just these.
    pub added_features: &'static [&'static str],
    pub registers: Registers,
    pub instructions: Instructions,
    /// How long LLVM takes over each lane of an operation, against its time for AVX2.
    pub compile_time: u64,
    pub prices: Prices,
    pub caches: Caches,
}

#[derive(Clone, Copy, Debug)]
pub struct Registers {
    /// The width of a vector. Without vector instructions, it is what `vectorize` unrolls.
    pub vector_bytes: u32,
    /// How many hold vectors and floats. On a GPU, how many a thread can use and still leave room
    /// for enough other threads.
    pub vectors: u32,
    /// How many hold addresses and counters, the stack pointer among them.
    pub general: u32,
}

/// What one instruction can do to a vector. Anything else is made of several.
#[derive(Clone, Copy, Debug)]
pub struct Instructions {
    pub masks: Masks,
    pub gathers: Option<Gathers>,
    pub tables: Tables,
    /// Whether `floor` and its kin are instructions.
    pub rounds_floats: bool,
    /// Whether arithmetic on vectors flushes subnormal floats to zero, though that on scalars does not.
    pub flushes_subnormals: bool,
}

/// How a load or a store leaves out some of its lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Masks {
    /// By a branch for each lane.
    None,
    /// By a vector of flags, for lanes of 32 bits or more. Such stores and gathers are slow.
    Vectors,
    /// By a predicate for each lane, which costs next to nothing.
    Predicates,
}

impl Masks {
    /// Whether a dense load or store of lanes of this size takes a mask.
    pub fn suit(self, lane_bytes: u32) -> bool {
        match self {
            Masks::None => false,
            Masks::Vectors => lane_bytes >= 4,
            Masks::Predicates => true,
        }
    }
}

/// Loads with an address for each lane.
#[derive(Clone, Copy, Debug)]
pub struct Gathers {
    /// A shorter vector is quicker to load lane by lane.
    pub fewest_lanes: u32,
    /// The narrowest lane that the instruction loads.
    pub lane_bytes: u32,
    /// Whether it pays to gather narrower lanes as parts of those.
    pub suit_narrow_lanes: bool,
    /// Whether there is a store to match.
    pub can_scatter: bool,
}

impl Gathers {
    pub fn suit(self, lane_bytes: u32, lanes: u32) -> bool {
        lane_bytes >= self.lane_bytes && lanes >= self.fewest_lanes
    }
}

/// Lookups in a table that is held in registers, which beat gathering from it.
#[derive(Clone, Copy, Debug)]
pub struct Tables {
    /// The size of the largest such table, for entries of 1, 2, 4 and 8 bytes.
    pub most_bytes: [u32; 4],
    /// A shorter vector is quicker to look up lane by lane.
    pub fewest_lanes: u32,
}

impl Tables {
    pub fn most_bytes(self, entry_bytes: u32) -> u32 {
        self.most_bytes[entry_bytes.ilog2() as usize]
    }

    /// Whether a vector of `lanes` indices is looked up in registers.
    pub fn hold(self, entries: i64, entry_bytes: u32, lanes: u32) -> bool {
        let most_entries = self.most_bytes(entry_bytes) / entry_bytes;
        entries <= most_entries.into() && lanes >= self.fewest_lanes
    }
}

impl Instructions {
    /// Whether a gather of such lanes takes a mask, and is about as quick with one.
    pub fn has_cheap_masked_gathers(&self, lane_bytes: u32) -> bool {
        let is_gathered = |gathers: Gathers| lane_bytes >= gathers.lane_bytes;
        self.masks == Masks::Predicates && self.gathers.is_some_and(is_gathered)
    }
}

/// Sizes are what a pipeline can count on keeping there, which is less than any one chip has.
#[derive(Clone, Copy, Debug)]
pub struct Caches {
    pub line_bytes: u32,
    /// Rows whose length is a multiple of this compete for the same sets.
    pub set_period_bytes: u32,
    /// The level that costs nothing to reach.
    pub nearest_bytes: u32,
    /// The largest level that a core has to itself.
    pub private_bytes: u32,
    /// The level that all cores share.
    pub shared_bytes: u32,
}

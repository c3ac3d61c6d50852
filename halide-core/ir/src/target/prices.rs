//! The coefficients of the automatic scheduler's cost function. `fitted.rs` has their values.

macro_rules! prices {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Times are in nanoseconds of one CPU core, or of a whole GPU. An operation, a load or a store
        /// is of one register, unless its line says otherwise. A price that a machine has no use for is 0.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct Prices {
            $($(#[$doc])* pub $name: f64,)*
        }

        impl Prices {
            /// Each with its name, for the tool that fits them.
            pub fn each(&mut self) -> Vec<(&'static str, &mut f64)> {
                vec![$((stringify!($name), &mut self.$name),)*]
            }
        }
    };
}

prices! {
    /// A sum, a comparison, a choice or the like.
    simple,
    /// A product of floats that joins the sum after it.
    fused,
    /// A product of integers, or their quotient by a constant.
    product,
    /// A change of width.
    conversion,
    /// A quotient or a root of floats.
    quotient,
    integer_quotient,
    /// A call of a function outside the pipeline, for each lane.
    call,
    /// The price of an operation on a scalar, over that on a vector.
    scalar_share,
    /// What an operation gains, as a share, from other vectors beside it that do not wait for it.
    lone_share,
    /// One cycle of a chain of operations, each of which waits for the last.
    cycle,
    /// The wait for a value that one iteration stores and the next loads.
    forwarding,

    /// A load of one scalar, which may fill a vector.
    scalar_load,
    /// A load of neighbouring points.
    dense_load,
    /// What it adds if it is one of several in a row, which cannot all be aligned.
    shifted_load,
    /// A load whose lanes are then repeated or reversed.
    permuted_load,
    /// A load of every second point, and what each further point between two lanes adds.
    strided_load,
    stride,
    /// The price of those two for points of one or two bytes, over that for wider ones.
    narrow_stride_share,
    /// A vector's share of a square block that is transposed in registers.
    transposed,
    /// One of the parts that a vector of several points' channels is put together from.
    piece,
    /// A lookup in a table that registers hold, for each register of the table.
    table_lookup,
    /// One lane of a load from scattered addresses, of four bytes or more, and of fewer.
    gather,
    narrow_gather,
    /// What a clamp adds to a load if it cannot leave the loop.
    clamp,
    /// What one adds in a reduction, if it clamps a row or moves only with the vectors.
    inner_clamp,
    /// What a clamp adds to a load at the edges of the image.
    edge,
    /// What a clamp adds to a load in a loop that is too short to have a steady state.
    edge_test,
    /// A load from a GPU's shared memory.
    shared_load,
    /// What each further point adds, as a share, to a load of neighbouring points by one thread.
    joined_share,

    scalar_store,
    dense_store,
    /// A store that interleaves channels.
    interleaved_store,
    /// What a transposed store adds.
    transposed_store,
    /// One lane of a store to scattered addresses.
    scatter,

    /// One iteration of an innermost loop. On a GPU, one thread.
    iteration,
    /// Starting an innermost loop, and what each pattern of its loads adds to that. On a GPU, one
    /// iteration of a loop in a thread.
    entry,
    entry_load,
    /// What each clamped load adds to that.
    entry_clamp,
    /// Starting to compute a stage in a loop. On a GPU, one thread's wait at a barrier.
    visit,
    /// An instruction of a body that is wholly in spilled registers.
    spill,
    /// One step of a sum that no register is left for.
    spilled_sum,
    /// The share of a body's loads that a GPU's compiler starts early, each in a register of its own.
    early_load_share,
    /// The share of a GPU's thread that each further point of its tile is worth, in hiding latency.
    tile_point_share,
    /// An instruction of a body that is too long for the cache of decoded ones.
    fetch,
    /// The price of a partial tile, over that of a full one.
    tail_share,
    /// What each doubling of the unrolled rows adds, as a share, in ways that have no price of their own.
    copy_share,

    /// Moving one byte from the core's largest cache, from the shared one, and from memory.
    private_byte,
    shared_byte,
    memory_byte,
    /// The price of writing a byte that far, over that of reading it.
    write_share,
    /// Writing one byte past the caches.
    streamed_byte,
    /// Asking for one byte ahead of its use.
    prefetched_byte,
    /// The wait while the hardware learns to prefetch a new run from the shared cache, and from memory.
    shared_run,
    memory_run,
    /// The same from the core's largest cache.
    private_run,
    /// What each further row that is passed through at once adds to the price of far traffic, as a share.
    stream_share,
    /// The threads that use up the bandwidth of memory.
    saturating_threads,

    /// Where two things go on at once, the share of the shorter that still adds to the longer: loads
    /// beside arithmetic, a chain beside other work, traffic beside work, and prefetching beside work.
    port_overlap,
    chain_overlap,
    traffic_overlap,
    prefetch_overlap,

    /// Waking the threads, or launching a kernel.
    wake,
    /// Starting one task, or one block.
    task,
    /// The share of one task for which the last thread keeps the others waiting.
    imbalance,
}

//! A whole schedule as a few numbers for each node and each definition.

use crate::model::Model;
use crate::model::coords::{AXES, FIRST_RANGE};
use crate::model::work::Work;

/// One point of the search. It means something only to the [`Scheduler`](crate::Scheduler) that gave it,
/// or to one made from the same pipeline, schedule and target.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct State {
    /// Which of the scheduler's models it is of. They differ in the folds that became updates, and in whether
    /// the output is made one plane at a time.
    pub(crate) model: usize,
    /// For each node.
    pub(crate) places: Vec<Place>,
    /// For each node, the dimension whose neighbours are closest in memory.
    pub(crate) dense: Vec<usize>,
    /// For each definition.
    pub(crate) tilings: Vec<Tiling>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Place {
    /// The search has not come to it yet. Its readers are priced as if it were at hand.
    Undecided,
    Inline,
    Root,
    /// In a loop of a definition, its *host*.
    At(usize, Level),
}

/// The loops of a [`Tiling`] that can hold a producer, from the outermost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Level {
    Task,
    Step,
    Run,
    Sweep,
    Tile,
    Chunk,
}

impl Level {
    pub const ALL: [Level; 6] = [
        Level::Task,
        Level::Step,
        Level::Run,
        Level::Sweep,
        Level::Tile,
        Level::Chunk,
    ];
}

/// The loops of one definition. With everything in use, those of `f(x, y, c)` with two ranges are:
///
/// ```text
/// parallel tasks              `cut` of each axis                       Task
///   for steps of y            `step` tiles high                        Step
///     for runs of x           `run` tiles wide                         Run
///       for the outer range   `swept` is 1                             Sweep
///         for y, c and x      one tile at a time                       Tile
///           for chunks of the inner range, `chunk` long                Chunk
///             for the inner range
///               unrolled      `unrolled` of each axis
///                 vectorised  `lanes` of the axis `across`
/// ```
///
/// On a GPU a task is a block, and a tile is what one thread computes. A reduction in a tile may *span the
/// block*: if something is computed at its `Sweep` or `Chunk`, those loops go outside the threads, and all the
/// threads share that member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Tiling {
    /// The axis whose neighbours share a vector, or a warp.
    pub across: Option<usize>,
    pub lanes: i32,
    /// The points of axis 1 that share a vector with the few channels of axis 0.
    pub packed: i32,
    pub unrolled: [u8; AXES],
    /// What one task has of each axis: 0 for all, or below 0 the pieces for each thread. On a GPU it
    /// counts threads. A range that is cut has partial results. It applies only at the root.
    pub cut: [i32; AXES],
    /// Each of the next four is 0 if there is no such loop.
    pub step: i32,
    pub run: i32,
    pub swept: usize,
    pub chunk: i32,
    /// Whether it writes past the caches.
    pub streams: bool,
    /// Whether each step asks for what the next will read from memory.
    pub prefetches: bool,
    /// A sibling whose loops it shares: at the root its tasks, and elsewhere all those around a tile.
    #[cfg_attr(feature = "serde", serde(default))]
    pub leader: Option<usize>,
}

/// An axis up to this long is a vector or two, and no more.
const SHORT_AXIS: i64 = 16;
/// An axis that is this long has rows enough for tasks.
const MANY_ROWS: i64 = 64;

impl Tiling {
    /// Serial, scalar loops.
    pub const PLAIN: Tiling = Tiling {
        across: None,
        lanes: 1,
        packed: 1,
        unrolled: [1; AXES],
        cut: [0; AXES],
        step: 0,
        run: 0,
        swept: 0,
        chunk: 0,
        streams: false,
        prefetches: false,
        leader: None,
    };

    /// How many points of an axis a tile has.
    pub fn span(&self, axis: usize) -> i64 {
        let lanes = match self.across {
            Some(across) if across == axis => self.lanes,
            _ if axis == 1 => self.packed,
            _ => 1,
        };
        i64::from(lanes) * i64::from(self.unrolled[axis])
    }

    /// The axis that runs go along, and the one that steps go down.
    pub fn directions(&self, work: &Work) -> (Option<usize>, Option<usize>) {
        let (mut along, mut down) = (None, None);
        let is_long = |id: usize| work.extent(id) > SHORT_AXIS;
        if let Some(across) = self.across.filter(|&it| it < FIRST_RANGE && is_long(it)) {
            along = Some(across);
        }
        for axis in work.long_domains() {
            if along.is_none() && is_long(axis.id) {
                along = Some(axis.id);
            }
            let is_better =
                down.is_none_or(|known| axis.extent >= MANY_ROWS.min(work.extent(known)));
            if along != Some(axis.id) && self.across != Some(axis.id) && is_better {
                down = Some(axis.id);
            }
        }
        (along, down)
    }

    pub fn is_factored(&self, work: &Work) -> bool {
        work.ranges
            .last()
            .is_some_and(|outermost| self.cut[outermost.id] != 0)
    }

    pub fn led_by(mut self, leader: Option<usize>) -> Tiling {
        self.leader = leader;
        self
    }

    pub fn has_tasks(&self) -> bool {
        self.cut != [0; AXES]
    }
}

impl State {
    /// The definition at the root in whose loops a stored definition runs.
    pub(crate) fn outermost(&self, model: &Model, mut def: usize) -> usize {
        while let Place::At(host, _) = self.places[model.works[def].node] {
            def = host;
        }
        def
    }

    /// The same, or the sibling whose tasks that one shares.
    pub(crate) fn anchor(&self, model: &Model, def: usize) -> usize {
        let outermost = self.outermost(model, def);
        self.tilings[outermost].leader.unwrap_or(outermost)
    }

    pub(crate) fn is_anchor(&self, model: &Model, def: usize) -> bool {
        self.places[model.works[def].node] == Place::Root && self.tilings[def].leader.is_none()
    }

    /// The definitions that share this one's loops.
    pub(crate) fn followers(&self, def: usize) -> impl Iterator<Item = usize> {
        (0..self.tilings.len()).filter(move |&it| self.tilings[it].leader == Some(def))
    }
}

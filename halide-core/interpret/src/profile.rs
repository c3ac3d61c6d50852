//! Counts what kernels do, as a GPU with warps of 32 threads would see it.
//!
//! The threads of a warp make a request together: the first time that each reaches an access
//! between two barriers is one request, the second time is the next, and so on. So for branches.

use super::{Access, AccessKind, Launched, Observer, Space};
use halide_ir::{Expr, Kind, Map, Scalar, TYPICAL_GPU, UnOp, WARP_LANES};
use std::collections::BTreeMap;
use std::fmt;

const BANKS: usize = TYPICAL_GPU.banks as usize;

/// The work of one stage in one kernel, over all of the kernel's launches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StageCounters {
    /// The pipeline, and the kernel's name in it.
    pub kernel: String,
    /// The stage. Those that are inlined count as their readers.
    pub stage: String,
    /// Scalar operations by kind: `float`, `integer`, `index` (on coordinates and addresses),
    /// `compare`, `logic`, `select` and `cast`. A fused multiply-add is one.
    pub operations: BTreeMap<&'static str, u64>,
    /// The bytes that threads read, by address space.
    pub bytes_read: BTreeMap<Space, u64>,
    /// The bytes that threads write, by address space. An atomic update counts as both.
    pub bytes_written: BTreeMap<Space, u64>,
    /// The requests that warps make to global memory.
    pub global_requests: u64,
    /// The aligned 32-byte sectors that those touch.
    pub sectors: u64,
    /// The fewest sectors that could hold the same bytes. Coalesced accesses touch no more.
    pub least_sectors: u64,
    /// The requests that warps make to shared memory.
    pub shared_requests: u64,
    /// The extra passes that those take because words are in the same one of 32 four-byte banks.
    pub bank_conflicts: u64,
    /// The decisions that warps make at conditions and loops.
    pub branches: u64,
    /// Those in which a warp's threads disagree.
    pub divergent_branches: u64,
    /// How often a block passes a barrier.
    pub barriers: u64,
    /// How often a block's threads exchange values within their warps.
    pub shuffles: u64,
}

/// An observer that keeps [`StageCounters`].
#[derive(Default)]
pub struct Profile {
    counters: Vec<StageCounters>,
    kernel: String,
    /// The place in `counters` that was last used in this launch.
    last: Option<usize>,
    /// By thread and site, how often it has been there and its last lane.
    visits: Map<(usize, Site), (u64, usize)>,
    /// By warp, site and visit.
    requests: Map<(usize, Site, u64), Request>,
}

type Site = (usize, usize);

struct Request {
    counters: usize,
    /// `None` for a branch.
    space: Option<Space>,
    size: i64,
    /// For a branch, 0 and 1 stand for its two ways.
    addresses: Vec<i64>,
}

impl Profile {
    /// In the order in which each began.
    pub fn counters(&mut self) -> &[StageCounters] {
        self.settle();
        &self.counters
    }

    fn place(&mut self, stage: Option<&str>) -> usize {
        let stage = stage.unwrap_or_default();
        if let Some(last) = self.last.filter(|&last| self.counters[last].stage == stage) {
            return last;
        }
        let is_it = |own: &StageCounters| own.kernel == self.kernel && own.stage == stage;
        let place = self.counters.iter().position(is_it).unwrap_or_else(|| {
            self.counters.push(StageCounters {
                kernel: self.kernel.clone(),
                stage: stage.to_owned(),
                ..StageCounters::default()
            });
            self.counters.len() - 1
        });
        *self.last.insert(place)
    }

    fn of(&mut self, stage: Option<&str>) -> &mut StageCounters {
        let place = self.place(stage);
        &mut self.counters[place]
    }

    /// The request that one lane of a thread's access is part of.
    fn join(&mut self, thread: usize, site: Site, lane: usize, new: Request) -> &mut Request {
        let (visit, last) = self.visits.entry((thread, site)).or_insert((0, usize::MAX));
        *visit += u64::from(lane <= std::mem::replace(last, lane));
        let warp = thread / WARP_LANES as usize;
        self.requests.entry((warp, site, *visit)).or_insert(new)
    }

    /// Counts the requests since the last barrier, which are now complete.
    fn settle(&mut self) {
        self.visits.clear();
        for (_, request) in self.requests.drain() {
            let own = &mut self.counters[request.counters];
            match request.space {
                None => {
                    own.branches += 1;
                    own.divergent_branches += request.units(1).len() as u64 - 1;
                }
                Some(Space::Global) => {
                    own.global_requests += 1;
                    own.sectors += request.units(TYPICAL_GPU.sector_bytes.into()).len() as u64;
                    let bytes = request.units(1).len() as u64;
                    own.least_sectors += bytes.div_ceil(TYPICAL_GPU.sector_bytes.into());
                }
                Some(_) => {
                    let (words, mut loads) =
                        (request.units(TYPICAL_GPU.bank_bytes.into()), [0; BANKS]);
                    words
                        .iter()
                        .for_each(|&word| loads[word as usize % BANKS] += 1);
                    let passes = loads.into_iter().max().unwrap_or(0);
                    own.shared_requests += 1;
                    own.bank_conflicts += (passes - words.len().div_ceil(BANKS)) as u64;
                }
            }
        }
    }
}

impl Request {
    /// The distinct aligned units of so many bytes that it touches.
    fn units(&self, bytes: i64) -> Vec<i64> {
        let span =
            |&start: &i64| start.div_euclid(bytes)..=(start + self.size - 1).div_euclid(bytes);
        let mut units: Vec<_> = self.addresses.iter().flat_map(span).collect();
        units.sort_unstable();
        units.dedup();
        units
    }
}

impl Observer for Profile {
    fn launch(&mut self, launch: &Launched) {
        (self.kernel, self.last) = (format!("{}::{}", launch.pipeline, launch.kernel.name), None);
    }

    fn begin_block(&mut self) {
        self.settle();
    }

    fn barrier(&mut self, stage: Option<&str>) {
        self.settle();
        self.of(stage).barriers += 1;
    }

    fn exchange(&mut self, stage: Option<&str>) {
        self.of(stage).shuffles += 1;
    }

    fn operations(&mut self, stage: Option<&str>, nodes: &mut dyn Iterator<Item = Expr>) {
        for (kind, count) in nodes.filter_map(classify) {
            *self.of(stage).operations.entry(kind).or_default() += u64::from(count);
        }
    }

    fn branch(&mut self, stage: Option<&str>, thread: usize, position: usize, enters: bool) {
        let new = Request {
            counters: self.place(stage),
            space: None,
            size: 1,
            addresses: Vec::new(),
        };
        let request = self.join(thread, (position, usize::MAX), 0, new);
        request.addresses.push(enters.into());
    }

    fn access(&mut self, access: &Access) {
        let Some(item) = access.item else {
            return;
        };
        let (size, own) = (access.scalar.bytes(), self.of(access.stage));
        if access.kind != AccessKind::Store {
            *own.bytes_read.entry(access.space).or_default() += u64::from(size);
        }
        if access.kind != AccessKind::Load {
            *own.bytes_written.entry(access.space).or_default() += u64::from(size);
        }
        if matches!(access.space, Space::Global | Space::Shared) {
            let new = Request {
                counters: self.place(access.stage),
                space: Some(access.space),
                size: size.into(),
                addresses: Vec::new(),
            };
            let request = self.join(item.number(), access.site, access.lane, new);
            request.addresses.push(access.address);
        }
    }
}

/// A node's kind, and how many scalar operations it is. Moving lanes about is none.
fn classify(node: Expr) -> Option<(&'static str, u32)> {
    let arithmetic = match node.scalar() {
        Scalar::Index => "index",
        Scalar::Bool => "logic",
        scalar if scalar.is_float() => "float",
        _ => "integer",
    };
    let kind = match *node.kind() {
        Kind::Unary(UnOp::Likely, _) => return None,
        Kind::Reduce(_, all) => return Some((arithmetic, all.lanes() - node.lanes())),
        Kind::Unary(..) | Kind::Binary(..) | Kind::MulAdd(..) => arithmetic,
        Kind::Compare(..) => "compare",
        Kind::Select(..) => "select",
        Kind::Cast(_) | Kind::CastInRange(_) => "cast",
        _ => return None,
    };
    Some((kind, node.lanes()))
}

impl fmt::Display for StageCounters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn list<K: fmt::Display>(counts: &BTreeMap<K, u64>) -> String {
            let items: Vec<_> = counts
                .iter()
                .map(|(key, count)| format!("{count} {key}"))
                .collect();
            if items.is_empty() {
                "none".to_owned()
            } else {
                items.join(", ")
            }
        }
        writeln!(f, "{} in {}", self.stage, self.kernel)?;
        writeln!(f, "  operations     {}", list(&self.operations))?;
        writeln!(f, "  bytes read     {}", list(&self.bytes_read))?;
        writeln!(f, "  bytes written  {}", list(&self.bytes_written))?;
        let (requests, sectors, least) = (self.global_requests, self.sectors, self.least_sectors);
        writeln!(
            f,
            "  global memory  {requests} requests, {sectors} sectors of at least {least}"
        )?;
        let (requests, conflicts) = (self.shared_requests, self.bank_conflicts);
        writeln!(
            f,
            "  shared memory  {requests} requests, {conflicts} bank conflicts"
        )?;
        let (branches, divergent) = (self.branches, self.divergent_branches);
        writeln!(f, "  branches       {branches}, {divergent} divergent")?;
        write!(
            f,
            "  meetings       {} barriers, {} shuffles",
            self.barriers, self.shuffles
        )
    }
}

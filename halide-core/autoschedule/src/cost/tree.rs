//! The tree of loops of one *group*: a definition at the root, and all that is computed inside it.
//!
//! Each loop is a [`Scope`], which has the box of every node that one iteration, in the middle of the
//! image, touches. Readers are visited before their producers, so a stage's box in the scope where it
//! is computed is its region by the time that it is visited. For `out` in strips of 32 rows, with
//! `rows` at each step:
//!
//! ```text
//! scope            runs    out        rows       input
//! out                 1    1920×1080  1920×1082  1922×1082
//!   task             34    1920×32    1920×34    1922×34
//!     step         1080    1920×1     1920×3     1922×1      `rows` slides: one row is fresh
//!       x        129600    16×1       16×3
//!       rows       1156               1920×1     1922×1
//!         x      138720               16×1       18×1
//! ```

use super::loops::{Loops, Setting, following};
use super::spanning;
use crate::bodies::{Bodies, Pattern};
use crate::model::Model;
use crate::model::coords::{AXES, AxisSet, Coord, FIRST_RANGE, FOLD, Sides};
use crate::model::sizes::{Side, length};
use crate::model::work::Work;
use crate::state::{Level, Place, State};
use halide_ir::DEVICE_ALIGNMENT;

/// More members make for little gain, and for a long build.
const MOST_VISITS: usize = 40;
/// The bytes that a read at a place which data chooses is taken to bring in.
const SCATTERED_BYTES: f64 = 16.0;
/// A stage of up to this many bytes is as near to every core at the root.
const SMALL_TABLE_BYTES: f64 = 16384.0;
/// A window that moves by less than this for each row is not worth sliding.
const SLOWEST: f64 = 1.0 / 16.0;
/// A shorter row of shared memory would be too much padding.
const FEWEST_PADDED_VECTORS: i64 = 4;

pub type Region = [Side; FIRST_RANGE];

/// How a box moves from one step of the anchor to the next.
#[derive(Clone, Copy, PartialEq)]
pub enum Motion {
    Still,
    /// Along one dimension, by so many points.
    Along(usize, f64),
    Irregular,
}

/// What is known of a box besides its typical size.
#[derive(Clone, Copy)]
pub struct Course {
    pub motion: Motion,
    /// Whether its size is a constant.
    pub is_rigid: bool,
    /// Whether data or a condition decides it.
    pub is_wild: bool,
    /// The ranges whose lengths do not decide its size, since a loop around it goes through them.
    pinned: AxisSet,
}

/// What one iteration of a scope touches of one node.
#[derive(Clone, Copy)]
pub struct Touch {
    pub node: usize,
    pub region: Region,
    /// It touches no more bytes than this, however large the box.
    pub most_bytes: f64,
    pub course: Course,
    /// The visit that touches it first.
    pub visit: usize,
    /// Whether the node is computed inside the scope.
    pub is_local: bool,
}

pub struct Scope {
    pub parent: Option<usize>,
    /// Whether it is a loop, and not the whole of a visit.
    pub is_loop: bool,
    /// Its iterations in one call.
    pub runs: f64,
    pub touches: Vec<Touch>,
    /// The bytes of the stages that are stored inside it.
    pub held: f64,
}

/// One definition in the tree.
pub struct Visit {
    pub def: usize,
    pub loops: Loops,
    /// How many times a call computes a region of it.
    pub times: f64,
    /// Its innermost scope, and those of its levels.
    pub deepest: usize,
    levels: [Option<usize>; Level::ALL.len()],
    /// Of its stage's region.
    pub course: Course,
    pub stored_bytes: f64,
    /// What its stage's rows are padded to, in points.
    pub row_multiple: i64,
    /// Whether it keeps values from one step to the next.
    pub slides: bool,
    pub setting: Setting,
}

pub struct Tree {
    /// Each comes after its parent.
    pub scopes: Vec<Scope>,
    /// The anchor, and then readers before their producers.
    pub visits: Vec<Visit>,
}

struct Grower<'a> {
    model: &'a Model,
    bodies: &'a Bodies,
    state: &'a State,
    /// Each definition's place among the bodies.
    body_of: &'a [usize],
    tree: Tree,
    /// The members that are read, and not yet visited.
    waiting: Vec<usize>,
}

const PLAIN: Course = Course {
    motion: Motion::Still,
    is_rigid: true,
    is_wild: false,
    pinned: 0,
};

impl Scope {
    pub fn touch(&self, node: usize) -> Option<&Touch> {
        self.touches.iter().find(|it| it.node == node)
    }
}

impl Tree {
    /// `None` if a member is at a level that its host lacks, or has no business there.
    pub fn of(
        model: &Model,
        bodies: &Bodies,
        state: &State,
        body_of: &[usize],
        anchor: usize,
    ) -> Option<Tree> {
        let mut grower = Grower {
            model,
            bodies,
            state,
            body_of,
            tree: Tree {
                scopes: Vec::with_capacity(16),
                visits: Vec::with_capacity(4),
            },
            waiting: Vec::new(),
        };
        let node = &model.nodes[model.works[anchor].node];
        let course = Course {
            is_rigid: false,
            ..PLAIN
        };
        grower.visit(
            anchor,
            (None, Setting::Root),
            &model.works[anchor].sides,
            node.repeats,
            course,
        );
        for follower in state.followers(anchor) {
            grower.follower(follower)?;
        }
        while let Some(at) =
            (0..grower.waiting.len()).min_by_key(|&at| model.nodes[grower.waiting[at]].rank)
        {
            let member = grower.waiting.swap_remove(at);
            grower.member(member)?;
        }
        let mut visits = grower.tree.visits.iter();
        (visits.all(|it| grower.is_like_leader(it))).then_some(grower.tree)
    }

    /// The scope of each task, or of the whole group if it has one task.
    pub fn task(&self) -> &Scope {
        &self.scopes[self.visits[0].levels[Level::Task as usize].unwrap_or(0)]
    }

    /// The scope of each of the anchor's steps, if it has several in a task.
    pub fn step(&self) -> Option<usize> {
        let levels = &self.visits[0].levels;
        let (task, step) = (levels[Level::Task as usize]?, levels[Level::Step as usize]?);
        (task != step).then_some(step)
    }
}

/// The axes of a definition that computes this region.
fn sides_over(work: &Work, region: &Region) -> Sides {
    let mut sides = work.sides;
    for axis in &work.domains {
        sides[axis.id] = region[axis.id];
    }
    sides
}

impl Grower<'_> {
    /// Adds a definition at the root that shares the anchor's tasks.
    fn follower(&mut self, def: usize) -> Option<()> {
        let (model, anchor) = (self.model, &self.tree.visits[0]);
        let (work, leader) = (&model.works[def], &model.works[anchor.def]);
        let own = self.state.tilings[def];
        following(&model.machine, (work, own), (leader, &anchor.loops.tiling))?;
        let (home, course) = (anchor.levels[Level::Task as usize]?, anchor.course);
        let sides_in = |scope: &Scope| Some(sides_over(work, &scope.touch(leader.node)?.region));
        let (index, mut outer) = (self.tree.visits.len(), Some(home));
        while let Some(scope) = outer {
            let sides = sides_in(&self.tree.scopes[scope])?;
            self.read(def, index, scope, &sides, course);
            self.write(work, index, scope, &sides);
            outer = self.tree.scopes[scope].parent;
        }
        let task = &self.tree.scopes[home];
        self.visit(
            def,
            (Some(home), Setting::Inner),
            &sides_in(task)?,
            task.runs,
            course,
        );
        Some(())
    }

    /// Whether a member that shares loops has the same ones as its leader, with nothing else in them.
    fn is_like_leader(&self, visit: &Visit) -> bool {
        let (model, state) = (self.model, self.state);
        let (tiling, node) = (visit.loops.tiling, model.works[visit.def].node);
        let Some(leader) = tiling.leader.filter(|_| state.places[node] != Place::Root) else {
            return true;
        };
        let outline = |visit: &Visit| {
            let node = model.works[visit.def].node;
            let points = visit.stored_bytes / model.nodes[node].bytes;
            let names = &model.plan.stages[node].dim_names;
            let shape = (visit.loops.tiling.led_by(None), visit.times, points);
            (names, shape, visit.slides, state.places[node])
        };
        let is_inside =
            |it: &Place| matches!(*it, Place::At(host, _) if [leader, visit.def].contains(&host));
        let mut others = self.tree.visits.iter();
        others.any(|it| it.def == leader && outline(it) == outline(visit))
            && visit.levels[Level::Tile as usize].is_some()
            && !state.places.iter().any(is_inside)
    }

    fn member(&mut self, node: usize) -> Option<()> {
        let (model, own) = (self.model, &self.model.nodes[node]);
        let Place::At(host, level) = self.state.places[node] else {
            return None;
        };
        let holder = self.tree.visits.iter().find(|it| it.def == host)?;
        // In a tile that is cut short, a member's own is too.
        let partial = if level >= Level::Tile {
            holder.loops.partial
        } else {
            0.0
        };
        let levels = holder.levels;
        let mut home = levels[level as usize].filter(|_| self.tree.visits.len() < MOST_VISITS)?;
        // A thread's own stage is out of the reach of one that spans the block, or is in that one's loops.
        let is_out_of_reach = |it: &Visit| {
            matches!(it.setting, Setting::Spanning(_) | Setting::Inner)
                && self.bodies.loads_of(self.body_of[it.def], node).is_some()
        };
        if model.machine.is_gpu
            && level == Level::Tile
            && self.tree.visits.iter().any(is_out_of_reach)
        {
            return None;
        }
        let mut spanning = None;
        if level == Level::Tile && spanning::is_asked(model, self.state, node) {
            let loads = self.bodies.loads_of(self.body_of[host], node)?;
            let tile = self.tree.scopes[home].touch(node)?;
            spanning = Some(spanning::setting(model, holder, loads, tile)?);
            home = levels[Level::Task as usize]?;
        }
        let (works, first) = (&model.works[own.defs.clone()], self.tree.visits.len());
        let is_free = |dim: usize| works.iter().all(|it| it.axis(dim).is_some());
        let whole_in = |mut touch: Touch| {
            for dim in (0..own.whole.len()).filter(|&dim| works.len() > 1 && !is_free(dim)) {
                touch.region[dim] = own.whole[dim];
                touch.course.is_rigid &= own.has_fixed_bins;
            }
            touch
        };
        let Touch {
            mut region, course, ..
        } = whole_in(*self.tree.scopes[home].touch(node)?);
        let setting = spanning.unwrap_or(match level {
            Level::Tile if course.is_rigid => Setting::Registers,
            _ => Setting::Inner,
        });
        let row = length(region[self.state.dense[node]]).ceil();
        let row_multiple = self.row_multiple(node, setting, row);
        let padding = (row / row_multiple as f64).ceil() * row_multiple as f64 / row;
        let stored_bytes = own.bytes
            * padding
            * region[..own.whole.len()]
                .iter()
                .map(|&it| length(it))
                .product::<f64>();
        // A small table gains nothing from being made again and again.
        let is_all = stored_bytes >= own.total_bytes() && stored_bytes <= SMALL_TABLE_BYTES;
        if is_all && !model.machine.is_gpu && self.tree.scopes[home].runs > own.repeats {
            return None;
        }
        let (mut times, mut slides) = (self.tree.scopes[home].runs, false);
        if let Motion::Along(dim, speed) = course.motion
            && level == Level::Step
            && self.tree.visits[0].def == host
            && self.tree.step() == Some(home)
            && is_free(dim)
            && dim != self.state.dense[node]
            && speed.abs() >= SLOWEST
        {
            let task = &self.tree.scopes[self.tree.scopes[home].parent?];
            let (window, fresh) = (length(region[dim]), speed.abs().max(1.0).ceil());
            slides = window > fresh + 0.01 || speed.abs() < 1.0;
            region[dim].0 = region[dim].1 + 1.0 - fresh.min(window);
            times =
                task.runs * (length(task.touch(node)?.region[dim]) / fresh.min(window)).max(1.0);
            times = times.min(self.tree.scopes[home].runs * window);
        }
        let mut outer = Some(home);
        while let Some(scope) = outer {
            let touch = self.tree.scopes[scope]
                .touches
                .iter_mut()
                .find(|it| it.node == node)?;
            touch.is_local = true;
            let touch = whole_in(*touch);
            self.tree.scopes[scope].held += stored_bytes;
            for (index, def) in own.defs.clone().enumerate() {
                let sides = sides_over(
                    &model.works[def],
                    if scope == home {
                        &region
                    } else {
                        &touch.region
                    },
                );
                self.read(def, first + index, scope, &sides, touch.course);
            }
            outer = self.tree.scopes[scope].parent;
        }
        for def in own.defs.clone() {
            self.visit(
                def,
                (Some(home), setting),
                &sides_over(&model.works[def], &region),
                times,
                course,
            );
            let visit = self.tree.visits.last_mut()?;
            (visit.stored_bytes, visit.slides) = (stored_bytes, slides);
            visit.row_multiple = row_multiple;
            visit.loops.partial += partial;
        }
        Some(())
    }

    /// A thread's neighbouring points in shared memory are one load, if their rows start where a vector may.
    fn row_multiple(&self, node: usize, setting: Setting, row: f64) -> i64 {
        let multiple = DEVICE_ALIGNMENT / i64::from(self.model.nodes[node].scalar_bytes);
        let has_vectors = |it: &Visit| {
            let tiling = &it.loops.tiling;
            tiling.across.is_some_and(|axis| tiling.unrolled[axis] > 1)
        };
        let is_worth_it = self.model.machine.is_gpu
            && setting == Setting::Inner
            && row >= (FEWEST_PADDED_VECTORS * multiple) as f64
            && self.tree.visits.iter().any(has_vectors);
        if is_worth_it { multiple } else { 1 }
    }

    /// Adds a definition's own scopes.
    fn visit(
        &mut self,
        def: usize,
        (parent, setting): (Option<usize>, Setting),
        sides: &Sides,
        times: f64,
        course: Course,
    ) {
        let (model, work) = (self.model, &self.model.works[def]);
        let (mut sides, mut extents) = (*sides, [1.0; AXES]);
        work.axes()
            .for_each(|axis| extents[axis.id] = length(sides[axis.id]));
        let loops = Loops::of(
            &model.machine,
            work,
            &self.state.tilings[def],
            &extents,
            setting,
        );
        let index = self.tree.visits.len();
        let (mut runs, mut levels) = (times, [None; Level::ALL.len()]);
        let mut own = Course {
            motion: Motion::Still,
            ..course
        };
        let tasks = loops.depths[Level::Task as usize].unwrap_or(0);
        for depth in 0..=loops.all.len() {
            if let Some(each) = depth.checked_sub(1).map(|it| loops.all[it]) {
                let side = &mut sides[each.axis];
                let start = side.0 + ((length(*side) - each.span) / 2.0).floor();
                (*side, runs) = ((start, start + each.span - 1.0), runs * each.trips);
                let is_step = parent.is_none()
                    && loops.depths[Level::Step as usize] == Some(depth)
                    && depth > tasks;
                own.motion = if is_step {
                    Motion::Along(each.axis, each.span)
                } else {
                    Motion::Still
                };
            }
            // The loops over tasks are fused.
            if depth > 0 && depth < tasks {
                continue;
            }
            let scope = self.tree.scopes.len();
            self.tree.scopes.push(Scope {
                parent: if depth == 0 { parent } else { Some(scope - 1) },
                is_loop: depth > 0,
                runs,
                touches: Vec::with_capacity(4),
                held: 0.0,
            });
            for (level, _) in loops
                .depths
                .iter()
                .enumerate()
                .filter(|it| *it.1 == Some(depth))
            {
                levels[level] = Some(scope);
                // A tile has a constant size, and so has a GPU's block.
                own.is_rigid |= level >= Level::Tile as usize || model.machine.is_gpu;
                own.pinned |= spanning::pinned(setting, Level::ALL[level]);
            }
            self.read(def, index, scope, &sides, own);
            self.write(work, index, scope, &sides);
        }
        self.tree.visits.push(Visit {
            def,
            loops,
            times,
            deepest: self.tree.scopes.len() - 1,
            levels,
            course,
            stored_bytes: 0.0,
            row_multiple: 1,
            slides: false,
            setting,
        });
    }

    fn write(&mut self, work: &Work, visit: usize, scope: usize, sides: &Sides) {
        let (node, mut region) = (&self.model.nodes[work.node], [(0.0, 0.0); FIRST_RANGE]);
        for (dim, coord) in work.site.iter().enumerate() {
            region[dim] = clipped(coord.over(sides), node.whole[dim]);
        }
        self.tree.scopes[scope].touches.push(Touch {
            node: work.node,
            region,
            most_bytes: f64::MAX,
            course: PLAIN,
            visit,
            is_local: false,
        });
    }

    /// Adds to a scope all that a definition reads over these axes.
    fn read(&mut self, def: usize, visit: usize, scope: usize, sides: &Sides, course: Course) {
        let (model, bodies) = (self.model, self.bodies);
        let dense_axes = 1 << self.state.dense[model.works[def].node];
        for &loads in &bodies.all[self.body_of[def]].loads {
            let loads = &bodies.loads[loads];
            let node = &model.nodes[loads.node];
            let place = self.state.places[loads.node];
            match place {
                // Only the search's outlook asks about these, and only about tasks.
                Place::Undecided if scope > 1 => continue,
                Place::At(..) if !self.waiting.contains(&loads.node) => {
                    self.waiting.push(loads.node)
                }
                _ => {}
            }
            for pattern in &loads.patterns {
                let mut touch = Touch {
                    node: loads.node,
                    region: [(0.0, 0.0); FIRST_RANGE],
                    most_bytes: f64::MAX,
                    course: course.through(pattern),
                    visit,
                    is_local: place == Place::Undecided,
                };
                let (mut each, mut axes) = (0.0f64, 0);
                for (dim, coord) in pattern.coords.iter().enumerate() {
                    touch.region[dim] = clipped(coord.over(sides), node.whole[dim]);
                    // A diagonal touches little of its box.
                    let is_diagonal = axes & coord.moves & (FOLD - 1) != 0;
                    axes |= coord.moves;
                    if coord.wild & dense_axes != 0 || is_diagonal {
                        each = SCATTERED_BYTES.max(node.bytes);
                    } else if coord.wild != 0 || coord.is_wrapped {
                        each = each.max(node.bytes);
                    }
                }
                // No order of loops helps a lookup that may go anywhere.
                let is_anywhere = |(coord, &whole): (&Coord, _)| {
                    coord.wild != 0 && coord.high - coord.low > length(whole) / 2.0
                };
                if place == Place::Root
                    && scope > 0
                    && each > 0.0
                    && pattern.coords.iter().zip(&node.whole).all(is_anywhere)
                {
                    continue;
                }
                if each > 0.0 {
                    let points = model.works[def].axes().map(|it| length(sides[it.id]));
                    touch.most_bytes = points.product::<f64>() * pattern.count * each;
                }
                let touches = &mut self.tree.scopes[scope].touches;
                match touches.iter_mut().find(|it| it.node == loads.node) {
                    Some(known) => known.widen(&touch, node.whole.len()),
                    None => touches.push(touch),
                }
            }
        }
    }
}

fn clipped(side: Side, whole: Side) -> Side {
    (
        side.0.max(whole.0).min(whole.1),
        side.1.min(whole.1).max(whole.0),
    )
}

impl Touch {
    fn widen(&mut self, other: &Touch, rank: usize) {
        for dim in 0..rank {
            let (own, new) = (self.region[dim], other.region[dim]);
            self.region[dim] = (own.0.min(new.0), own.1.max(new.1));
        }
        self.most_bytes = (self.most_bytes + other.most_bytes).min(f64::MAX);
        self.visit = other.visit;
        self.course = Course {
            motion: if self.course.motion == other.course.motion {
                other.course.motion
            } else {
                Motion::Irregular
            },
            is_rigid: self.course.is_rigid && other.course.is_rigid,
            is_wild: self.course.is_wild || other.course.is_wild,
            pinned: 0,
        };
    }
}

impl Course {
    /// That of what a box with this course reads in a pattern.
    fn through(mut self, pattern: &Pattern) -> Course {
        let pinned = std::mem::take(&mut self.pinned);
        for coord in &pattern.coords {
            self.is_rigid &= coord.loose & !pinned == 0;
            self.is_wild |= coord.wild != 0 || coord.is_wrapped;
            self.is_rigid &= coord.wild == 0 && !coord.is_elastic && !coord.is_clamped;
        }
        self.is_wild |= pattern.guard != 0;
        self.is_rigid &= pattern.guard == 0;
        if let Motion::Along(axis, speed) = self.motion {
            let mut moving = pattern
                .coords
                .iter()
                .enumerate()
                .filter(|it| it.1.moves_with(axis));
            self.motion = match (moving.next(), moving.next()) {
                _ if pattern.guard & (1 << axis) != 0 => Motion::Irregular,
                (None, _) => Motion::Still,
                (Some((dim, coord)), None) if coord.wild == 0 && !coord.is_wrapped => {
                    Motion::Along(dim, speed * coord.slopes[axis])
                }
                _ => Motion::Irregular,
            };
        }
        self
    }
}

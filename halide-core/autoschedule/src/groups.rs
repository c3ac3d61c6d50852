//! Gathers stored stages into groups. Each definition at the root *anchors* one, and is cut into
//! tasks. A *member* is computed again for each task, over just what that task needs.

use super::choices::Knob;
use super::coords::{AXES, Coord, Sides, axes_at};
use super::cuts::{self, Account, Cut, Need, STEP, Size, points};
use super::inlining::{Storage, down_axis};
use super::model::{Model, cheapest};
use super::sizes::{Side, length};
use super::tiles::Tile;
use super::work::{Access, Def};
use super::{factoring, gpu};
use halide_ir::{Map, Source, StageId};
use halide_schedule::Level;

/// More members make for little gain, and for a long build.
const MOST_MEMBERS: usize = 24;
/// What starting a row of a member costs.
const ROW: f64 = 12.0;

pub struct Group {
    pub anchor: Def,
    /// The axis along which windows slide.
    pub down: Option<usize>,
    pub members: Vec<Member>,
    /// One for each cut that is still possible.
    accounts: Vec<Account>,
    /// The best of them, and its price.
    best: (usize, f64),
}

pub struct Member {
    pub stage: StageId,
    /// If it is computed at each step: the dimension that moves, and how far for each row.
    pub motion: Option<(usize, f64)>,
    /// Whether a step reads rows that the last one computed.
    pub overlaps: bool,
    /// Each dimension in the anchor's axes, if all that read it agree.
    pub place: Option<Vec<Coord>>,
}

impl Group {
    pub fn account(&self) -> &Account {
        &self.accounts[self.best.0]
    }

    pub fn price(&self) -> f64 {
        self.best.1
    }
}

struct Former<'a> {
    model: &'a Model<'a>,
    storage: &'a Storage,
    tiles: &'a Map<Def, Tile>,
    groups: Vec<Group>,
    group_of: Map<Def, usize>,
    /// The price of the costliest chain of stages before each.
    upstream: Map<StageId, f64>,
}

pub fn form(model: &Model, storage: &Storage, tiles: &Map<Def, Tile>) -> Vec<Group> {
    let mut former = Former {
        model,
        storage,
        tiles,
        groups: Vec::new(),
        group_of: Map::default(),
        upstream: Map::default(),
    };
    for &stage in &model.sizes.graph.order {
        let producers = model.sizes.graph.producers[stage.0].iter();
        let chains = producers.map(|&it| former.upstream[&it] + former.work_of(it));
        former.upstream.insert(stage, chains.fold(0.0, f64::max));
    }
    for &stage in &storage.stored {
        former.place(stage);
    }
    former.groups
}

impl Former<'_> {
    fn work_of(&self, stage: StageId) -> f64 {
        let tiles = self
            .model
            .defs(stage)
            .filter_map(|def| self.tiles.get(&def));
        tiles.map(|tile| tile.price).sum()
    }

    fn place(&mut self, stage: StageId) {
        let (model, own) = (self.model, self.model.plan.of(stage));
        let is_root = model.is_output(stage) || matches!(own.compute_level(), Some(Level::Root));
        let is_open = own.placed_by.is_none() && model.may_be_root(stage);
        if !model.has_free_loops(stage) || !is_root && !is_open {
            return;
        }
        let alone: Vec<_> = model.defs(stage).map(|def| self.anchor(def)).collect();
        // A copy that the model made has no directive of the user's.
        let is_factored = model
            .defs(stage)
            .any(|def| factoring::parts(model, def, &self.tiles[&def]).is_some());
        let is_loose = !is_root
            && !is_factored
            && !self.storage.roots.contains(&stage)
            && (own.needs_storage.is_none() || model.is_own_copy(stage));
        let chosen = model.chosen(Knob::Root, stage);
        if let Some(index) = self
            .common_group(stage)
            .filter(|_| is_loose && chosen != Some(1))
        {
            let apart = self.groups[index].price() + alone.iter().map(Group::price).sum::<f64>();
            let joined =
                [true, false].map(|slides| self.joined(&self.groups[index], stage, slides));
            let joined = cheapest(joined, |it| it.as_ref().map_or(f64::MAX, |it| it.3));
            if let Some((member, accounts, best, _)) =
                joined.filter(|it| it.3 < apart || chosen == Some(0))
            {
                let group = &mut self.groups[index];
                (group.accounts, group.best) = (accounts, best);
                group.members.push(member);
                self.group_of
                    .extend(model.defs(stage).map(|def| (def, index)));
                return;
            }
        }
        for group in alone {
            self.group_of.insert(group.anchor, self.groups.len());
            self.groups.push(group);
        }
    }

    /// The group that has all the stage's readers, if it has tasks and room for one more.
    fn common_group(&self, stage: StageId) -> Option<usize> {
        let uses = self.storage.uses.get(&Source::Stage(stage))?;
        let mut groups = uses.iter().map(|it| self.group_of.get(&it.host));
        let index = *groups.next()??;
        let group = &self.groups[index];
        let has_room = group.members.len() < MOST_MEMBERS
            && !group.account().cut.0.is_empty()
            && factoring::parts(self.model, group.anchor, &self.tiles[&group.anchor]).is_none();
        // In a group of a step, a stage that is the same in all steps would be computed in each.
        let steps = &self.model.sizes.graph.steps;
        let is_alike = steps[stage.0] == steps[group.anchor.0.0];
        (has_room && is_alike && groups.all(|other| other == Some(&index))).then_some(index)
    }

    fn best_of(&self, accounts: &[Account]) -> (usize, f64) {
        let prices = accounts.iter().map(|it| it.price(self.model, self.storage));
        cheapest(prices.enumerate(), |it| it.1)
    }

    fn anchor(&self, def: Def) -> Group {
        let (model, work, tile) = (self.model, self.model.work(def), &self.tiles[&def]);
        let down = down_axis(work, tile.across).filter(|_| !model.machine.is_gpu);
        let open = |cut: Cut| {
            let (tasks, sides) = cut.sample(work);
            let mut written = model.sizes.whole(Source::Stage(def.0)).to_vec();
            work.domains
                .iter()
                .for_each(|it| written[it.id] = sides[it.id]);
            let writes = cuts::traffic(model, self.storage, Source::Stage(def.0), &written);
            let mut account = Account {
                threads: gpu::threads(&cut, tile)
                    .iter()
                    .map(|it| it.1 as f64)
                    .product(),
                cut,
                tasks,
                steps: down.map_or(1.0, |down| (length(sides[down]) / STEP).max(1.0)),
                // A line is read before it is written.
                work: tasks * writes * if model.machine.is_gpu { 1.0 } else { 1.5 },
                held: 0.0,
                passed: 0.0,
                needs: Vec::new(),
            };
            let step = down.map(|down| leading(sides, down, STEP));
            self.add_def(&mut account, def, &sides, step.as_ref());
            account
        };
        let cuts = cuts::options(model, def, tile);
        let accounts: Vec<_> = cuts.into_iter().map(open).collect();
        Group {
            anchor: def,
            down,
            members: Vec::new(),
            best: self.best_of(&accounts),
            accounts,
        }
    }

    /// Adds the work of one definition over part of its axes, and what that reads.
    fn add_def(&self, account: &mut Account, def: Def, task: &Sides, step: Option<&Sides>) {
        let (work, tile) = (self.model.work(def), &self.tiles[&def]);
        let (mut share, mut rows) = (account.tasks, account.tasks);
        for axis in &work.domains {
            let (part, whole) = (length(task[axis.id]), axis.extent as f64);
            let is_across = tile.across == Some(axis.id);
            let spare = if is_across && part < whole {
                tile.lanes / 2
            } else {
                0
            };
            share *= (part + spare as f64).max(tile.span(axis.id) as f64) / whole;
            rows *= if is_across {
                1.0
            } else {
                part / tile.span(axis.id) as f64
            };
        }
        let has_rows = tile
            .across
            .is_some_and(|it| work.extent(it) > 2 * tile.lanes);
        account.work += share * tile.price;
        if has_rows && !self.model.machine.is_gpu {
            account.work += ROW * rows * if tile.sweeps { work.steps() } else { 1.0 };
        }
        for reach in self.storage.reaches.get(&def).into_iter().flatten() {
            let whole = self.model.sizes.whole(reach.source);
            let over = |sides: &Sides| -> Vec<Side> {
                let found = reach.coords.iter().map(|coord| coord.over(sides));
                let clip = |(side, all): (Side, &Side)| {
                    (side.0.clamp(all.0, all.1), side.1.clamp(all.0, all.1))
                };
                found.zip(whole).map(clip).collect()
            };
            let (task, step) = (over(task), step.map(over));
            let Some(known) = account
                .needs
                .iter_mut()
                .find(|it| it.source == reach.source)
            else {
                let (source, is_wild) = (reach.source, |it: &Coord| it.wild != 0);
                let is_scattered = task == whole && reach.coords.iter().any(is_wild);
                account.needs.push(Need {
                    source,
                    task,
                    step,
                    is_scattered,
                });
                continue;
            };
            widen(&mut known.task, &task);
            match (&mut known.step, step) {
                (Some(known), Some(step)) => widen(known, &step),
                (known, step) => *known = known.take().or(step),
            }
        }
    }

    /// Where a stage's points lie in the anchor's axes, if all its readers agree on that up to a
    /// constant, and whether they all run at each step.
    fn place_in(&self, group: &Group, stage: StageId) -> (Option<Vec<Coord>>, bool) {
        let source = Source::Stage(stage);
        let mut hosts: Vec<Def> = self.storage.uses[&source]
            .iter()
            .map(|it| it.host)
            .collect();
        hosts.sort_unstable();
        hosts.dedup();
        let (mut places, mut is_stepped) = (Vec::new(), true);
        for host in hosts {
            let member = group.members.iter().find(|it| it.stage == host.0);
            is_stepped &= member.is_none_or(|it| it.motion.is_some());
            let mut at: Vec<_> = (0..AXES).map(Coord::along).collect();
            match member.map(|it| &it.place) {
                Some(None) => return (None, false),
                Some(Some(place)) => at[..place.len()].copy_from_slice(place),
                None => {}
            }
            for reach in self.storage.reaches[&host]
                .iter()
                .filter(|it| it.source == source)
            {
                let Access { coords, guard, .. } = reach;
                is_stepped &= group
                    .down
                    .is_some_and(|down| axes_at(*guard, &at) & (1 << down) == 0);
                places.push(coords.iter().map(|it| it.at(&at)).collect::<Vec<_>>());
            }
        }
        // Only the axes that are cut matter, since a task has the whole of the others.
        let cut = &group.account().cut.0;
        let axes = cut
            .iter()
            .map(|it| it.0)
            .filter(|&it| self.model.machine.is_gpu || Some(it) == group.down);
        let axes: Vec<_> = axes.collect();
        let Some(mut first) = places.pop() else {
            return (None, false);
        };
        for place in &places {
            for (a, b) in first.iter_mut().zip(place) {
                if axes.iter().any(|&axis| a.slopes[axis] != b.slopes[axis]) {
                    return (None, false);
                }
                a.wild |= b.wild;
                a.is_elastic |= b.is_elastic;
                a.is_clamped |= b.is_clamped;
            }
        }
        (Some(first), is_stepped)
    }

    /// The dimension in which a stage can slide down the anchor's rows, and its speed.
    fn motion(&self, group: &Group, stage: StageId, place: &[Coord]) -> Option<(usize, f64)> {
        let down = group.down?;
        let mut moving = (0..place.len()).filter(|&dim| place[dim].slopes[down] != 0.0);
        let dim = moving.next().filter(|_| moving.next().is_none())?;
        let speed = place[dim].slopes[down];
        let is_independent = self.model.defs(stage).all(|def| {
            self.model.work(def).axis(dim).is_some() && self.tiles[&def].across != Some(dim)
        });
        let is_regular = place[dim].wild == 0 && speed.abs() >= 1.0 / 16.0;
        (is_independent && is_regular && self.storage.dense[&Source::Stage(stage)] != dim)
            .then_some((dim, speed))
    }

    /// The group's accounts with one more member, their best, and the price to compare with.
    #[allow(clippy::type_complexity, reason = "it has one caller")]
    fn joined(
        &self,
        group: &Group,
        stage: StageId,
        slides: bool,
    ) -> Option<(Member, Vec<Account>, (usize, f64), f64)> {
        let (model, source) = (self.model, Source::Stage(stage));
        let (place, is_stepped) = self.place_in(group, stage);
        let motion = match slides {
            true => Some(self.motion(group, stage, place.as_ref().filter(|_| is_stepped)?)?),
            false => None,
        };
        if model.machine.is_gpu && !gpu::may_share(model, stage, place.as_deref()?) {
            return None;
        }
        let (bytes, mut overlaps) = (model.point_bytes(source), false);
        let mut accounts = group.accounts.clone();
        let mut recomputed = Vec::new();
        for account in &mut accounts {
            let at = account.needs.iter().position(|it| it.source == source)?;
            let Need { mut task, step, .. } = account.needs.swap_remove(at);
            for def in model.defs(stage) {
                let work = model.work(def);
                for (dim, &side) in model.sizes.whole(source).iter().enumerate() {
                    if work.axis(dim).is_none() {
                        task[dim] = side;
                    }
                }
            }
            let mut live = task.clone();
            if let Some((dim, speed)) = motion {
                live[dim] = step.as_ref()?[dim];
                overlaps |= length(live[dim]) > STEP * speed.abs() + 0.01 || speed.abs() < 1.0;
            }
            for def in model.defs(stage) {
                let (work, tile) = (model.work(def), &self.tiles[&def]);
                let [mut all, mut fresh] = [work.sides; 2];
                for axis in &work.domains {
                    (all[axis.id], fresh[axis.id]) = (task[axis.id], live[axis.id]);
                }
                let own = down_axis(work, tile.across).filter(|_| work.is_reduction());
                let rows = motion.or(own.map(|down| (down, 1.0)));
                let fresh = rows.map(|(dim, speed)| leading(fresh, dim, STEP * speed));
                self.add_def(account, def, &all, fresh.as_ref());
            }
            // With few threads, their strips are far higher than those that are priced.
            let is_per_thread = account
                .cut
                .0
                .iter()
                .any(|it| matches!(it.1, Size::PerThread(_)));
            let grows = motion.is_none() && is_per_thread && moves_down(group, place.as_deref());
            account.held += points(&live) * bytes * if grows { 4.0 } else { 1.0 };
            let passes = model
                .defs(stage)
                .filter(|&def| model.work(def).iterations >= 0.5 * model.sizes.points(source));
            account.passed += points(&task) * bytes * passes.count() as f64;
            recomputed.push(account.tasks * points(&task) / model.sizes.points(source) - 1.0);
        }
        let best = self.best_of(&accounts);
        // The stages before this one will be computed again at least as often, unless it is cut off.
        let so_far = group
            .members
            .iter()
            .map(|it| self.work_of(it.stage))
            .sum::<f64>();
        let later = recomputed[best.0].max(0.0) * self.upstream[&stage].min(so_far) / 2.0;
        let member = Member {
            stage,
            motion,
            overlaps,
            place,
        };
        Some((member, accounts, best, best.1 + later))
    }
}

fn moves_down(group: &Group, place: Option<&[Coord]>) -> bool {
    let moves = |coord: &Coord| group.down.is_some_and(|it| coord.moves & (1 << it) != 0);
    place.is_none_or(|place| place.iter().any(moves))
}

/// The last `rows` of one axis, or the first if that is negative.
fn leading(mut sides: Sides, axis: usize, rows: f64) -> Sides {
    let ((low, high), more) = (sides[axis], rows.abs().max(1.0) - 1.0);
    sides[axis] = match rows > 0.0 {
        true => ((high - more).max(low), high),
        false => (low, (low + more).min(high)),
    };
    sides
}

fn widen(sides: &mut [Side], others: &[Side]) {
    for (side, other) in sides.iter_mut().zip(others) {
        *side = (side.0.min(other.0), side.1.max(other.1));
    }
}

//! Random schedules, made from the outputs backwards so that most placements are legal.
//!
//! Each directive has a line of its own, so that one that is refused can be dropped.

mod device;

use super::Style;
use super::dice::Dice;
use super::kernels::Within;
use super::loops::{CONDITIONS, Shaper};
use super::model::{Definition, Freedom, Loop, Node, Role, Unit, depends_on};
use halide_interpret::Region;
use std::collections::BTreeMap;

/// One loop of one stage, in which others can be placed.
#[derive(Clone, PartialEq)]
struct Level {
    stage: usize,
    /// `None` stands for every definition that has a loop of this name.
    definition: Option<usize>,
    name: String,
    dim: Option<usize>,
    is_parallel: bool,
    is_expanded: bool,
    unit: Unit,
    extent: Option<i64>,
}

/// The loops around a point of the program, outermost first.
type Site = Vec<Level>;

struct Scheduler<'a> {
    dice: &'a mut Dice,
    nodes: Vec<Node>,
    lines: Vec<String>,
    /// The stages that are done, and where each is computed unless it is inlined.
    sites: BTreeMap<usize, Option<Site>>,
    /// The directives on the loops of each pure definition.
    calls: BTreeMap<usize, Vec<String>>,
    /// A region that an output will have, so that expectations are sometimes met.
    typical: &'a Region,
    style: Style,
    /// For each stage that is computed just outside a loop of lanes, how many those are.
    warps: BTreeMap<usize, i64>,
}

pub(super) fn generate(
    dice: &mut Dice,
    nodes: Vec<Node>,
    typical: &Region,
    style: Style,
) -> Vec<String> {
    let (lines, sites, calls, warps) = Default::default();
    let mut scheduler = Scheduler {
        dice,
        nodes,
        lines,
        sites,
        calls,
        typical,
        style,
        warps,
    };
    for Node { name, role, .. } in &scheduler.nodes {
        if matches!(role, Role::InStep | Role::Next) {
            let line = format!("let {name} = stage_named({name:?}, 0);");
            scheduler.lines.push(line);
        }
    }
    if scheduler.dice.chance(12) || style.auto {
        scheduler.automatic();
        return scheduler.lines;
    }
    for chance in [22, 6] {
        if scheduler.dice.chance(chance) {
            scheduler.copy();
        }
    }
    while let Some(stage) = scheduler.next_stage() {
        scheduler.schedule(stage);
    }
    scheduler.hints();
    scheduler.lines
}

impl Scheduler<'_> {
    fn say(&mut self, stage: usize, call: impl AsRef<str>) {
        self.lines
            .push(format!("{}.{};", self.nodes[stage].name, call.as_ref()));
    }

    fn readers(&self, source: usize) -> Vec<usize> {
        (0..self.nodes.len())
            .filter(|&reader| self.nodes[reader].reads(source))
            .collect()
    }

    fn next_stage(&self) -> Option<usize> {
        (0..self.nodes.len()).rev().find(|&stage| {
            let is_done = |stage: &usize| self.sites.contains_key(stage);
            !self.nodes[stage].is_input()
                && !is_done(&stage)
                && self.readers(stage).iter().all(is_done)
        })
    }

    /// Schedules the last few stages or none, puts a few others at the root, and leaves the rest.
    fn automatic(&mut self) {
        let is_partial = self.dice.chance(35);
        for _ in 0..if is_partial { self.dice.below(3) } else { 0 } {
            self.next_stage()
                .into_iter()
                .for_each(|stage| self.schedule(stage));
        }
        for place in 0..self.nodes.len() {
            let node = self.nodes[place].clone();
            let is_argument = node.is_input() || node.is_output;
            if is_argument && self.dice.chance(40) {
                let sizes = node
                    .dims
                    .iter()
                    .map(|_| self.dice.pick(&[1, 3, 4, 17, 64, 500, 4000]));
                let sizes: Vec<_> = sizes.collect();
                self.say(place, format!("estimate({sizes:?})"));
            }
            if is_partial
                && !is_argument
                && node.role != Role::State
                && !self.sites.contains_key(&place)
                && self.dice.chance(30)
            {
                self.say(place, "compute_root()");
            }
        }
        let call = if self.style.gpu {
            "auto_gpu();"
        } else {
            "auto();"
        };
        self.lines.push(call.to_owned());
    }

    fn copy(&mut self) {
        let source = self.dice.below(self.nodes.len());
        let (mut readers, original) = (self.readers(source), self.nodes[source].clone());
        readers.retain(|&reader| self.nodes[reader].role != Role::State);
        let reader = self.dice.pick_any(readers.clone());
        let Some(reader) = reader.filter(|_| original.role != Role::State) else {
            return;
        };
        let (name, mut dims) = (format!("c{}", self.nodes.len()), original.dims.clone());
        let method = self.dice.pick(&["staged", "staged_for", "clone_for"]);
        let mut call = "staged()".to_owned();
        if method != "staged" && self.dice.chance(35) {
            readers.retain(|&other| other == reader || self.dice.chance(60));
            let names = Vec::from_iter(readers.iter().map(|&reader| &*self.nodes[reader].name));
            call = format!("{method}_all([{}])", names.join(", "));
        } else if method != "staged" {
            (call, readers) = (
                format!("{method}({})", self.nodes[reader].name),
                vec![reader],
            );
        }
        let copy = if method == "clone_for" && !original.is_input() {
            Node {
                name: name.clone(),
                is_output: false,
                role: Role::Outside,
                ..original.clone()
            }
        } else {
            if !dims.is_empty() && self.dice.chance(30) {
                dims.iter_mut().for_each(|dim| dim.push('c'));
                call += &format!(".dims([{}])", dims.join(", "));
            }
            Node::stage(name.clone(), dims, original.element, [source].into())
        };
        self.lines
            .push(format!("let {name} = {}.{call};", original.name));
        let place = self.nodes.len();
        for reader in readers {
            for definition in &mut self.nodes[reader].definitions {
                if definition.reads.remove(&source) {
                    definition.reads.insert(place);
                }
            }
        }
        self.nodes.push(copy);
    }

    fn levels(&self, stage: usize, definition: usize) -> impl Iterator<Item = Level> {
        self.nodes[stage].definitions[definition]
            .loops
            .iter()
            .map(move |each| Level {
                stage,
                definition: Some(definition),
                name: each.name.clone(),
                dim: each.dim,
                is_parallel: each.is_parallel,
                is_expanded: each.is_expanded,
                unit: each.unit,
                extent: each.extent,
            })
    }

    /// Every place where a stage is read.
    fn uses(&self, stage: usize) -> Vec<Site> {
        let mut uses = Vec::new();
        for reader in self.readers(stage) {
            let Some(site) = &self.sites[&reader] else {
                uses.extend(self.uses(reader));
                continue;
            };
            let definitions = self.nodes[reader].definitions.iter().enumerate();
            for (number, _) in definitions.filter(|(_, each)| each.reads.contains(&stage)) {
                uses.push(
                    site.iter()
                        .cloned()
                        .chain(self.levels(reader, number))
                        .collect(),
                );
            }
        }
        uses
    }

    /// The deepest site that is around all of `uses`.
    fn common(&mut self, uses: &[Site]) -> Site {
        let is_shared = |&(depth, level): &(usize, &Level)| {
            uses.iter().all(|site| site.get(depth) == Some(level))
        };
        let mut site: Site = uses[0]
            .iter()
            .enumerate()
            .take_while(is_shared)
            .map(|(_, level)| level.clone())
            .collect();
        // Several definitions of one stage may each have a loop of one name.
        let has_twin = |level: &&Level| {
            let is_twin = |other: &Level| (other.stage, &other.name) == (level.stage, &level.name);
            uses.iter().all(|site| site.iter().any(is_twin))
        };
        let twin = self
            .dice
            .pick_any(uses[0][site.len()..].iter().filter(has_twin));
        site.extend(twin.map(|level| Level {
            definition: None,
            ..level.clone()
        }));
        site
    }

    /// `method_root()`, or `method_at(…)` with the innermost level of the site.
    fn place(&mut self, stage: usize, [root, at]: [&str; 2], site: &[Level]) {
        let call = match site.last() {
            None => format!("{root}()"),
            Some(level) => {
                let host = self.nodes[level.stage].handle(level.definition.unwrap_or(0));
                format!("{at}({host}, {})", level.name)
            }
        };
        self.say(stage, call);
    }

    fn schedule(&mut self, stage: usize) {
        let (node, uses) = (self.nodes[stage].clone(), self.uses(stage));
        if node.role == Role::State {
            self.sites.insert(stage, Some(Site::new()));
            return;
        }
        let is_root = node.is_output || node.role == Role::Next;
        let is_made = node.name.starts_with(['c', 'p']);
        let inlines = if node.name.ends_with('e') { 70 } else { 22 };
        if !is_root && (uses.is_empty() || !is_made && self.dice.chance(inlines)) {
            if !uses.is_empty() && self.dice.chance(15) {
                self.say(stage, "compute_inline()");
            }
            self.sites.insert(stage, None);
            return;
        }
        let mut site = if is_root {
            Site::new()
        } else {
            self.common(&uses)
        };
        let partner = self.partner(stage, &site).filter(|_| self.dice.chance(40));
        if let Some(partner) = partner {
            site = self.sites[&partner].clone().unwrap_or_default();
        } else if self.style.gpu {
            site = self.device_site(stage, site);
        } else {
            site.truncate(
                self.dice
                    .below(site.len() + 1)
                    .max(self.dice.below(site.len() + 1)),
            );
            while site.last().is_some_and(|level| level.is_expanded) && self.dice.chance(80) {
                site.pop();
            }
        }
        if node.role == Role::Next {
            self.lay_out(stage);
        } else if !node.is_output {
            self.place(stage, ["compute_root", "compute_at"], &site);
            match device::within(&site) {
                Within::Host => self.store(stage, &site),
                _ => self.store_in_kernel(stage, &site),
            }
        }
        self.sites.insert(stage, Some(site));
        match partner {
            Some(partner) => self.share_loops(stage, partner),
            None => {
                self.expect(stage);
                self.shape(stage, 0);
            }
        }
        let mut shares = partner.is_some() || self.dice.chance(15);
        for update in 1..node.definitions.len() {
            shares = shares && self.dice.chance(75) && self.share_slices(stage, update);
            if !shares {
                self.shape(stage, update);
            }
        }
    }

    /// Puts an update in some of the loops of its stage's pure definition, if it has all their dimensions.
    fn share_slices(&mut self, stage: usize, update: usize) -> bool {
        let node = &self.nodes[stage];
        let (mut loops, own) = (
            node.definitions[0].loops.clone(),
            &node.definitions[update].loops,
        );
        let has_loop = |dim: &String| own.iter().any(|each| each.name == *dim);
        if node.dims.is_empty() || !node.dims.iter().all(has_loop) {
            return false;
        }
        let mut calls = self.calls.get(&stage).cloned().unwrap_or_default();
        let through = &loops[self.dice.below(loops.len())].name;
        calls.push(format!("compute_with({}, {through})", node.name));
        loops.extend(
            own.iter()
                .filter(|each| !node.dims.contains(&each.name))
                .cloned(),
        );
        self.adopt(stage, update, calls, loops);
        true
    }

    /// A stage that is placed already, and could share its loops with this one.
    fn partner(&mut self, stage: usize, deepest: &[Level]) -> Option<usize> {
        let suits = |&(&other, site): &(&usize, &Option<Site>)| {
            site.as_ref().is_some_and(|site| deepest.starts_with(site))
                && self.nodes[other].dims == self.nodes[stage].dims
                && !self.nodes[stage].dims.is_empty()
                && self.nodes[other].role != Role::State
                && !depends_on(&self.nodes, other, stage)
        };
        self.dice
            .pick_any(self.sites.iter().filter(suits).map(|(&other, _)| other))
    }

    fn share_loops(&mut self, stage: usize, partner: usize) {
        let (calls, loops) = (
            self.calls[&partner].clone(),
            self.nodes[partner].definitions[0].loops.clone(),
        );
        calls.iter().for_each(|call| self.say(stage, call));
        let through = self.dice.below(loops.len());
        self.say(
            stage,
            format!(
                "compute_with({}, {})",
                self.nodes[partner].name, loops[through].name
            ),
        );
        self.nodes[stage].definitions[0].loops = loops;
        self.calls.insert(stage, calls);
    }

    fn store(&mut self, stage: usize, site: &[Level]) {
        let dims = self.nodes[stage].dims.clone();
        // Storage seldom goes outside a parallel loop, or else there would be a race.
        let floor = site
            .iter()
            .rposition(|level| level.is_parallel)
            .map_or(0, |depth| depth + 1);
        let floor = if self.dice.chance(10) { 0 } else { floor };
        let mut depth = site.len();
        if floor < depth && self.dice.chance(50) {
            let sliding = site[depth - 1].dim.and_then(|dim| dims.get(dim));
            depth = floor + self.dice.below(depth - floor);
            self.place(stage, ["store_root", "store_at"], &site[..depth]);
            if let (Some(dim), true) = (sliding, self.dice.chance(40)) {
                let room = self.dice.pick(&[1, 2, 3, 4, 4, 5, 6, 8, 8, 16, 32]);
                self.say(stage, format!("fold_storage({dim}, {room})"));
            }
        }
        if floor < depth && self.dice.chance(35) {
            let outer = floor + self.dice.below(depth - floor);
            self.place(
                stage,
                ["hoist_storage_root", "hoist_storage"],
                &site[..outer],
            );
            if depth == site.len() && self.dice.chance(50) {
                let slots = self.dice.pick(&[1, 2, 2, 3, 4, 7]);
                self.say(stage, format!("ring_buffer({slots})"));
            }
            if self.dice.chance(50) {
                self.say(stage, "concurrent()");
            }
        }
        self.lay_out(stage);
        if self.dice.chance(10) {
            let memories = if depth < 2 {
                &["Heap"][..]
            } else {
                &["Heap", "Stack", "Stack", "Register"]
            };
            let memory = self.dice.pick(memories);
            self.say(stage, format!("store_in(Memory::{memory})"));
        }
        for (call, chance) in [("concurrent()", 12), ("memoize()", 6)] {
            if self.dice.chance(chance) {
                self.say(stage, call);
            }
        }
    }

    fn lay_out(&mut self, stage: usize) {
        let dims = self.nodes[stage].dims.clone();
        if dims.len() > 1 && self.dice.chance(12) {
            let mut order = dims.clone();
            self.dice.0.shuffle(&mut order);
            self.say(stage, format!("reorder_storage([{}])", order.join(", ")));
        }
        if !dims.is_empty() && self.dice.chance(8) {
            let (dim, multiple) = (self.dice.pick(&dims), self.dice.pick(&[2, 3, 4, 8, 16]));
            self.say(stage, format!("align_storage({dim}, {multiple})"));
        }
    }

    fn expect(&mut self, stage: usize) {
        let Node {
            ref dims,
            is_output,
            ..
        } = self.nodes[stage].clone();
        let Some(dim) = self.dice.pick_any(0..dims.len()) else {
            return;
        };
        if self.dice.chance(if is_output { 8 } else { 4 }) {
            let (min, extent) = self.typical.get(dim).copied().unwrap_or((0, 3));
            let margin = if is_output {
                0
            } else {
                self.dice.pick(&[0, 0, 1, 2])
            };
            let (start, end) = (
                min.clamp(-99, 99) - margin,
                min.clamp(-99, 99) + extent + margin,
            );
            self.say(stage, format!("bound({}, {start}..{end})", dims[dim]));
            let loops = self.nodes[stage]
                .definitions
                .iter_mut()
                .flat_map(|each| &mut each.loops);
            loops
                .filter(|each| each.dim == Some(dim))
                .for_each(|each| each.extent = Some(end - start));
        }
    }

    fn shape(&mut self, stage: usize, definition: usize) {
        let handle = self.nodes[stage].handle(definition);
        let loops = self.nodes[stage].definitions[definition].loops.clone();
        let reduction = self
            .dice
            .pick_any((0..loops.len()).filter(|&at| loops[at].freedom == Freedom::Reduction));
        if let (Some(at), true) = (reduction, self.dice.chance(25)) {
            self.rfactor(stage, definition, at);
            if self.style.gpu {
                self.shape_for_device(stage, definition);
            }
            return;
        }
        for chance in [25, 8] {
            if let (Some(at), true) = (reduction, self.dice.chance(chance)) {
                self.rfactor_if(&handle, &loops, at);
            }
        }
        if self.style.gpu && self.shape_for_device(stage, definition) {
            return;
        }
        let is_atomic = reduction.is_some() && self.dice.chance(25);
        let waives = definition > 0 && !is_atomic && self.dice.chance(6);
        let mut shaper = Shaper::new(self.dice, loops);
        if waives {
            // Nothing checks the loops now, so they must be right.
            shaper.daring = 0;
            let ranges = shaper
                .loops
                .iter_mut()
                .filter(|each| each.freedom == Freedom::Reduction);
            ranges.for_each(|each| each.freedom = Freedom::Ordered);
            self.lines
                .push(format!("unsafe {{ {handle}.allow_races(); }}"));
        }
        shaper
            .calls
            .extend(is_atomic.then(|| "atomic()".to_owned()));
        if !waives {
            shaper.reshape();
        }
        if shaper.dice.chance(7) {
            shaper.specialize(|special| {
                if !waives && special.dice.chance(25) {
                    special.reshape();
                }
                special.execute(is_atomic);
            });
        }
        shaper.execute(is_atomic);
        if !waives && shaper.dice.chance(8) {
            shaper.reorder();
        }
        let Shaper { calls, loops, .. } = shaper;
        self.adopt(stage, definition, calls, loops);
    }

    /// Writes the directives that give a definition these loops.
    fn adopt(&mut self, stage: usize, definition: usize, calls: Vec<String>, loops: Vec<Loop>) {
        let handle = self.nodes[stage].handle(definition);
        self.lines
            .extend(calls.iter().map(|call| format!("{handle}.{call};")));
        self.nodes[stage].definitions[definition].loops = loops;
        if definition == 0 {
            self.calls.insert(stage, calls);
        }
    }

    fn rfactor(&mut self, stage: usize, definition: usize, mut at: usize) {
        let node = self.nodes[stage].clone();
        let (handle, Definition { loops, reads }) = (
            node.handle(definition),
            node.definitions[definition].clone(),
        );
        let mut shaper = Shaper::new(self.dice, loops);
        if shaper.dice.chance(70) {
            shaper.split(at);
            at += shaper.dice.below(2);
        }
        let Shaper {
            calls, mut loops, ..
        } = shaper;
        self.lines
            .extend(calls.iter().map(|call| format!("{handle}.{call};")));
        let (factored, place) = (loops.remove(at), self.nodes.len());
        let (name, strip) = (format!("p{place}"), format!("u{place}"));
        self.lines.push(format!(
            "let {name} = {handle}.rfactor({}, {strip});",
            factored.name
        ));

        loops.insert(at, Loop::over(node.dims.len(), &strip));
        let mut partial = Node::stage(
            name,
            [&node.dims[..], &[strip]].concat(),
            node.element,
            [].into(),
        );
        partial.definitions.push(Definition { loops, reads });
        self.nodes.push(partial);
        let merge = &mut self.nodes[stage].definitions[definition];
        merge
            .loops
            .retain(|each| each.freedom == Freedom::Independent);
        merge.loops.push(factored);
        merge.reads = [place].into();
    }

    /// Factors an update in a specialisation, whose partial results are computed where they are read or at the root.
    fn rfactor_if(&mut self, handle: &str, loops: &[Loop], mut at: usize) {
        let condition = self.dice.pick(&CONDITIONS);
        let partial = self.dice.pick(&[
            "",
            ".compute_root()",
            ".compute_root().update(0).parallel(u)",
        ]);
        let mut shaper = Shaper::new(self.dice, loops.to_vec());
        if shaper.dice.chance(60) {
            shaper.split(at);
            at += shaper.dice.below(2);
        }
        let calls = String::from_iter(shaper.calls.iter().map(|call| format!(".{call}")));
        let name = &shaper.loops[at].name;
        self.lines.push(format!(
            "{handle}.specialize({condition}, |it| {{ it{calls}.rfactor({name}, u){partial}; }});"
        ));
    }

    /// The directives that place nothing.
    fn hints(&mut self) {
        for place in 0..self.nodes.len() {
            let node = self.nodes[place].clone();
            let is_stored =
                node.role != Role::State && self.sites.get(&place).is_some_and(Option::is_some);
            let (is_argument, rank) = (node.is_input() || node.is_output, node.dims.len());
            if is_argument && rank > 1 && self.dice.chance(if rank == 3 { 35 } else { 2 }) {
                let extent = self.typical[rank - 1].1.max(1);
                self.say(place, format!("interleaved({}, {extent})", rank - 1));
            }
            if node.is_output && self.dice.chance(3) {
                self.say(place, format!("estimate({:?})", &[64, 48, 3][..rank]));
            }
            if is_stored && rank > 0 && self.dice.chance(7) {
                let (dim, modulus) = (self.dice.pick(&node.dims), self.dice.pick(&[2, 2, 3, 4, 8]));
                let remainder = self.dice.below(modulus);
                self.say(
                    place,
                    format!("align_bounds({dim}, {modulus}, {remainder})"),
                );
            }
            if is_stored && node.definitions.len() == 1 && self.dice.chance(4) {
                self.say(place, "stream_stores()");
            }
            if is_stored && self.dice.chance(if self.style.gpu { 1 } else { 5 }) {
                self.prefetch(place);
            }
        }
    }

    fn prefetch(&mut self, stage: usize) {
        let has_memory = |&source: &usize| {
            self.nodes[source].role != Role::State
                && self.sites.get(&source).is_none_or(Option::is_some)
        };
        let sources =
            (0..self.nodes.len()).filter(|&source| depends_on(&self.nodes, stage, source));
        let source = self.dice.pick_any(sources.filter(has_memory));
        let definition = self.dice.below(self.nodes[stage].definitions.len());
        let at = self
            .dice
            .pick_any(&self.nodes[stage].definitions[definition].loops);
        if let (Some(source), Some(at)) = (source, at) {
            let (handle, source) = (
                self.nodes[stage].handle(definition),
                &self.nodes[source].name,
            );
            self.lines.push(format!(
                "{handle}.prefetch({source}, {}, {});",
                at.name,
                self.dice.int(1..=3)
            ));
        }
    }
}

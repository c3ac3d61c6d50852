//! A look at a work item that has stopped: the value of any expression there, if it can be known.
//!
//! A variable that is in scope is read from its register. One that an optimisation removed is computed
//! from its definition in the [`Origins`], and an inlined stage from the algorithm. Nothing here changes
//! the run.

use super::code::{Code, Name, Operation, Part, Register};
use super::item::Item;
use super::lanes::Lane;
use super::memory::Storage;
use super::{Value, WorkItem};
use halide_ir::{
    Buffer, Exchange, Expr, Function, Kind, Layout, LayoutDimension, Map, Origins, Source, StageId,
    Stmt, Var,
};
use std::cell::Cell;

/// Work items that have stopped, and their memory. The host's one is number 0.
pub(super) trait Scene {
    /// A work item, as if it stood at `position`.
    fn view(&self, thread: usize, position: usize) -> View<'_>;
    fn storage(&self, thread: usize, slot: usize) -> Option<&Storage<'_>>;
    /// What a group has written over a cell of global memory.
    fn overlay(&self, _slot: usize, _cell: usize) -> Option<Lane> {
        None
    }
}

pub(super) struct View<'a> {
    pub scene: &'a dyn Scene,
    pub thread: usize,
    pub function: &'a Function,
    pub code: &'a Code<'a>,
    pub item: &'a Item,
    pub position: usize,
    pub work_item: Option<WorkItem>,
    /// In a kernel, the stages that the host is computing, from the outermost.
    pub host_stages: &'a [StageId],
    /// In a kernel, the host's variables.
    pub host_values: Map<Var, Value>,
    pub is_narrow: bool,
    /// The variables that have their values in their registers, from the newest.
    pub live: Vec<Var>,
    fuel: Cell<u32>,
}

/// Values that are given to variables, or found for expressions.
pub(super) type Known = Map<Expr, Option<Vec<Lane>>>;

/// The most nodes that one view computes, as inlined stages can make a tree of any size.
const FUEL: u32 = 200_000;
/// How deep it goes, which a thread's stack limits.
const DEPTH: u32 = 150;

impl<'a> View<'a> {
    pub fn new(
        (scene, thread): (&'a dyn Scene, usize),
        (function, code): (&'a Function, &'a Code<'a>),
        item: &'a Item,
        position: usize,
    ) -> Self {
        View {
            scene,
            thread,
            function,
            code,
            item,
            position,
            work_item: None,
            host_stages: &[],
            host_values: Map::default(),
            is_narrow: false,
            live: live_at(code, position),
            fuel: Cell::new(FUEL),
        }
    }

    pub fn origins(&self) -> &'a Origins {
        &self.function.origins
    }

    pub fn index(&self, expr: Expr, known: &mut Known) -> Option<i64> {
        let value = self.value(expr, known)?.first()?.defined()?;
        Some(self.narrowed(value).as_index())
    }

    pub fn narrowed(&self, index: Value) -> Value {
        if self.is_narrow {
            index.in_32_bits()
        } else {
            index
        }
    }

    pub fn value(&self, expr: Expr, known: &mut Known) -> Option<Vec<Lane>> {
        self.value_within(expr, known, DEPTH)
    }

    /// A cell of a buffer, or a point of a stage whose storage is not flattened.
    pub fn cell(&self, name: Name, place: &[i64], expr: Expr) -> Option<Lane> {
        let slot = *self.code.slots.get(&name)?;
        let storage = self.scene.storage(self.thread, slot)?;
        let found = storage
            .find(place, matches!(name, Name::Component(..)))
            .ok()?;
        let own = self.scene.overlay(slot, found.cell);
        Some(own.unwrap_or_else(|| storage.get(found, expr)))
    }

    pub fn storage_of(&self, buffer: Buffer) -> Option<&'a Storage<'a>> {
        let slot = self.code.slots.get(&Name::Buffer(buffer))?;
        self.scene.storage(self.thread, *slot)
    }

    /// The coordinates that an index of a buffer stands for, as far as they can be told. It divides
    /// by the strides from the greatest down: with strides 1 and 10, index 23 is 3 and 2 past the mins.
    pub fn point_of(&self, buffer: Buffer, index: i64) -> Option<Vec<Option<i64>>> {
        let (layout, known) = (self.layout_of(buffer)?, &mut Known::default());
        let mut rest = match layout.size.filter(|_| layout.is_repeated) {
            Some(size) => index.checked_rem(self.index(size, known)?)?,
            None => index,
        };
        let mut strides = Vec::new();
        for (dim, &LayoutDimension { stride, .. }) in layout.dims.iter().enumerate() {
            strides.push((self.index(stride, known).filter(|&stride| stride > 0)?, dim));
        }
        strides.sort();
        let mut point = vec![None; strides.len()];
        for (stride, dim) in strides.into_iter().rev() {
            let min = layout.dims[dim].min.and_then(|min| self.index(min, known));
            point[dim] = min.and_then(|min| min.checked_add(rest.div_euclid(stride)));
            rest = rest.rem_euclid(stride);
        }
        Some(point)
    }

    /// The index of a point's first component in a buffer, which need not hold it.
    pub fn index_of(&self, buffer: Buffer, point: &[i64]) -> Option<i64> {
        let (layout, known) = (self.layout_of(buffer)?, &mut Known::default());
        let mut sides = layout.dims.iter().zip(point);
        sides.try_fold(
            0i64,
            |index, (&LayoutDimension { min, stride }, &coordinate)| {
                let steps = coordinate.checked_sub(self.index(min?, known)?)?;
                index.checked_add(steps.checked_mul(self.index(stride, known)?)?)
            },
        )
    }

    /// A buffer's layout, unless a later pass has given it another.
    fn layout_of(&self, buffer: Buffer) -> Option<&'a Layout> {
        let layout = self.origins().layouts.get(&buffer)?;
        let length = self.storage_of(buffer)?.cells.len() as i64;
        let size = layout
            .size
            .and_then(|size| self.index(size, &mut Known::default()));
        let is_widened = self.work_item.is_some() && size.is_some_and(|size| size != length);
        (layout.is_repeated || !is_widened).then_some(layout)
    }

    /// One component of a source at a point: what memory holds, or what an inlined stage gives.
    pub fn read(
        &self,
        source: Source,
        component: usize,
        point: &[i64],
        expr: Expr,
    ) -> Option<Lane> {
        self.read_within((source, component), point, expr, DEPTH)
    }

    fn read_within(
        &self,
        (source, component): (Source, usize),
        point: &[i64],
        expr: Expr,
        depth: u32,
    ) -> Option<Lane> {
        let origins = self.origins();
        if let Source::Stage(id) = source {
            let stage = &origins.stages[id.0];
            if origins.inlined[id.0] {
                let mut known = bind(stage.vars.iter().copied().zip(point.iter().copied()));
                return Some(self.value_within(stage.values[component], &mut known, depth)?[0]);
            }
            if let Some(lane) = self.cell(Name::Component(id, component), point, expr) {
                return Some(lane);
            }
        }
        let mut layouts: Vec<_> = origins.layouts.iter().collect();
        // The newest copy of a source is the nearest.
        layouts.retain(|(_, layout)| layout.source == source);
        layouts.sort_by_key(|(buffer, _)| std::cmp::Reverse(buffer.id()));
        layouts.into_iter().find_map(|(&buffer, layout)| {
            let offset = layout.components.iter().position(|&own| own == component)?;
            let index = self.index_of(buffer, point)?;
            let size = layout
                .size
                .and_then(|size| self.index(size, &mut Known::default()));
            let length = self.storage_of(buffer)?.cells.len() as i64;
            let is_same = |found: Vec<_>| found.into_iter().eq(point.iter().copied().map(Some));
            let is_held = self.point_of(buffer, index).is_none_or(is_same);
            let is_alone = !layout.is_repeated || size == Some(length);
            (is_held && is_alone)
                .then(|| self.cell(Name::Buffer(buffer), &[index + offset as i64], expr))?
        })
    }

    fn value_within(&self, expr: Expr, known: &mut Known, depth: u32) -> Option<Vec<Lane>> {
        if let Some(value) = known.get(&expr) {
            return value.clone();
        }
        self.fuel.set(self.fuel.get().checked_sub(1)?);
        let value = self.compute(expr, known, depth.checked_sub(1)?);
        known.insert(expr, value.clone());
        value
    }

    fn compute(&self, expr: Expr, known: &mut Known, depth: u32) -> Option<Vec<Lane>> {
        match *expr.kind() {
            Kind::Int(_) | Kind::Float(_) => return Some(vec![Value::of(expr)?.into()]),
            Kind::Var(var) => return self.variable(var, known, depth),
            Kind::Intrinsic(intrinsic, ref operands) => {
                return self.value_within(intrinsic.expansion(operands), known, depth);
            }
            Kind::Fold(..) | Kind::Call(..) => return None,
            _ => {}
        }
        let (mut children, mut registers, mut operands) = (Vec::new(), Vec::new(), Vec::new());
        expr.kind()
            .for_each_child(&mut |child| children.push(child));
        if let Kind::Select(condition, then, otherwise) = *expr.kind()
            && let Some([lane]) = self.value_within(condition, known, depth).as_deref()
            && let Some(holds) = lane.defined()
        {
            return self.value_within([otherwise, then][holds.is_true() as usize], known, depth);
        }
        for child in children {
            let (first, value) = (registers.len(), self.value_within(child, known, depth)?);
            let lanes = value.len();
            operands.push(Register { first, lanes });
            registers.extend(value);
        }
        let operation = Operation::pure(expr, operands);
        let lane = |lane: usize| {
            let Some((mask, place)) = operation.operands.split_last().filter(|_| is_access(expr))
            else {
                return Some(operation.compute(&registers, lane));
            };
            if !mask.get(&registers, lane).defined()?.is_true() {
                return Some(Value::default().into());
            }
            let index = |at: &Register| Some(self.narrowed(at.get(&registers, lane).defined()?));
            let place = place.iter().map(|at| Some(index(at)?.as_index()));
            let place = place.collect::<Option<Vec<_>>>()?;
            match expr.kind() {
                Kind::Load { buffer, .. } => self.cell(Name::Buffer(*buffer), &place, expr),
                Kind::Read(it) => self.read_within((it.source, it.component), &place, expr, depth),
                _ => None,
            }
        };
        (0..expr.lanes() as usize).map(lane).collect()
    }

    fn variable(&self, var: Var, known: &mut Known, depth: u32) -> Option<Vec<Lane>> {
        if self.live.contains(&var) {
            let Register { first, lanes } = self.code.leaves[&var.expr()];
            return Some(self.item.registers[first..first + lanes].to_vec());
        }
        if let Some(&value) = self.host_values.get(&var) {
            return Some(vec![value.into()]);
        }
        let ahead = self.code.instructions.iter().skip(self.position);
        let mut coming = ahead
            .take_while(|next| !next.is_store())
            .map(|next| next.stmt);
        let coming = coming.find_map(|stmt| match *stmt {
            Stmt::Let(bound, value) if bound == var => Some(value),
            _ => None,
        });
        let origins = self.origins();
        let forms = origins.definitions.get(&var).into_iter().flatten().copied();
        let mut forms = coming.into_iter().chain(forms);
        if let Some(value) = forms.find_map(|form| self.value_within(form, known, depth)) {
            return Some(value);
        }
        let extent = self.value_within(*origins.extents.get(&var)?, known, depth)?;
        (extent[0].defined()?.as_index() == 1).then(|| vec![Value::default().into()])
    }
}

fn is_access(expr: Expr) -> bool {
    matches!(expr.kind(), Kind::Load { .. } | Kind::Read(_))
}

/// Gives `Index` variables these values.
pub(super) fn bind(values: impl Iterator<Item = (Var, i64)>) -> Known {
    let lanes = |value: i64| Some(vec![Value::from(value).into()]);
    values
        .map(|(var, value)| (var.expr(), lanes(value)))
        .collect()
}

fn live_at(code: &Code, position: usize) -> Vec<Var> {
    let (mut live, mut at) = (Vec::new(), position.min(code.instructions.len()));
    let mut parent = code.instructions.get(position).and_then(|own| own.parent);
    while at > 0 {
        at -= 1;
        let earlier = &code.instructions[at];
        if parent == Some(at) {
            live.extend(earlier.as_loop().map(|nest| nest.var));
            parent = earlier.parent;
        } else if earlier.parent == parent {
            match *earlier.stmt {
                // The other arm did not run.
                _ if earlier.part == Part::Else => at = parent.map_or(at, |start| start + 1),
                Stmt::Let(var, _)
                | Stmt::ThreadCount(var)
                | Stmt::Exchange(Exchange { result: var, .. }) => live.push(var),
                _ => {}
            }
        }
    }
    live.extend(&code.parameters);
    live
}

//! Prints directives as the statements of a `#[schedule]` block.

use crate::model::sizes::buffers;
use halide_ir::{
    Action, Automatic, BinOp, CmpOp, Directive, Expr, Handle, Kind, Map, Name, Pipeline, Scalar,
    Schedule, Source, StageId, UnOp,
};

/// A chain of directives that would be longer goes on in a new statement.
const LINE: usize = 84;
const KEYWORDS: [&str; 38] = [
    "abstract", "as", "async", "await", "box", "break", "const", "continue", "do", "dyn", "else",
    "enum", "extern", "final", "fn", "for", "gen", "if", "impl", "in", "let", "loop", "macro",
    "match", "mod", "move", "mut", "priv", "pub", "ref", "return", "static", "struct", "trait",
    "try", "type", "use", "where",
];

/// The lines of a block that gives this schedule, or `None` if it has a condition or a bound that
/// cannot be written back as Rust.
pub fn text(pipeline: &Pipeline, schedule: &Schedule) -> Option<Vec<String>> {
    let mut printer = Printer {
        pipeline,
        names: Map::default(),
        taken: vec!["target".to_owned(), "stage_named".to_owned()],
        declarations: Vec::new(),
    };
    for (name, source) in &schedule.variables {
        printer.taken.push(name.clone());
        // Of two variables for one stage, the one with its name is the clearer.
        if name != "target"
            && (name == pipeline.name_of(*source) || !printer.names.contains_key(source))
        {
            printer.names.insert(*source, name.clone());
        }
    }
    printer
        .taken
        .extend(pipeline.scalars.iter().map(|it| it.name.clone()));
    let mut lines = printer.statements(&schedule.directives, None)?;
    lines.extend(schedule.automatic.map(|automatic| match automatic {
        Automatic::Cpu => "auto();".to_owned(),
        Automatic::Gpu => "auto_gpu();".to_owned(),
    }));
    Some([printer.declarations, lines].concat())
}

struct Printer<'a> {
    pipeline: &'a Pipeline,
    names: Map<Source, String>,
    taken: Vec<String>,
    declarations: Vec<String>,
}

fn word(text: &str) -> String {
    let prefix = if KEYWORDS.contains(&text) { "r#" } else { "" };
    format!("{prefix}{text}")
}

fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    format!(
        "[{}]",
        items.iter().map(show).collect::<Vec<_>>().join(", ")
    )
}

impl Printer<'_> {
    fn new_name(&mut self, source: Source, stem: &str) -> String {
        let stem: String = stem
            .chars()
            .map(|it| if it.is_alphanumeric() { it } else { '_' })
            .collect();
        let stem = Some(stem.trim_end_matches('_'))
            .filter(|it| !it.is_empty())
            .unwrap_or("stage");
        let numbered = (1..).map(|number| format!("{stem}_{number}"));
        let mut names = [stem.to_owned()].into_iter().chain(numbered);
        let name = names
            .find(|it| !self.taken.contains(it))
            .expect("there are many numbers");
        self.taken.push(name.clone());
        self.names.insert(source, name.clone());
        word(&name)
    }

    fn source(&mut self, source: Source) -> String {
        if let Some(name) = self.names.get(&source) {
            return word(name);
        }
        let own = self.pipeline.name_of(source);
        let others = self.pipeline.sources_named(own);
        let place = others.iter().position(|&it| it == source).unwrap_or(0);
        let stem = if others.len() > 1 {
            format!("{own}_{place}")
        } else {
            own.to_owned()
        };
        let name = self.new_name(source, &stem);
        self.declarations
            .push(format!("let {name} = stage_named({own:?}, {place});"));
        name
    }

    fn handle(&mut self, handle: Handle) -> String {
        let update = handle.update.map(|index| format!(".update({index})"));
        self.source(handle.source) + &update.unwrap_or_default()
    }

    fn handles(&mut self, handles: &[Handle]) -> String {
        let handles: Vec<_> = handles.iter().map(|&handle| self.handle(handle)).collect();
        list(&handles, String::clone)
    }

    /// `receiver` stands for the first directive's subject, inside a specialisation.
    fn statements(
        &mut self,
        directives: &[Directive],
        receiver: Option<&str>,
    ) -> Option<Vec<String>> {
        let (mut lines, mut open) = (Vec::<String>::new(), None);
        for Directive {
            subject, action, ..
        } in directives
        {
            let receiver = receiver.filter(|_| subject.source == directives[0].subject.source);
            let own = receiver.map_or_else(|| self.handle(*subject), str::to_owned);
            let call = self.call(action)?;
            if let Some((result, role)) = made_by(action) {
                let stem = format!(
                    "{}_{role}",
                    self.source(subject.source).trim_start_matches("r#")
                );
                let name = self.new_name(Source::Stage(result), &stem);
                lines.push(format!("let {name} = {own}.{call};"));
                open = None;
                continue;
            }
            match lines.last_mut().filter(|_| open.as_ref() == Some(&own)) {
                Some(line)
                    if line.len() + call.len() < LINE || matches!(action, Action::Tail(_)) =>
                {
                    line.insert_str(line.len() - 1, &format!(".{call}"));
                }
                _ => lines.push(format!("{own}.{call};")),
            }
            open = Some(own);
        }
        Some(lines)
    }

    fn call(&mut self, action: &Action) -> Option<String> {
        use Action::*;
        let one = |name: &Name| word(&name.text);
        let all = |names: &[Name]| list(names, one);
        let with = |name: &Name, number: &i64| format!("{}, {number}", one(name));
        let mut at =
            |handle: &Handle, name: &Name| format!("{}, {}", self.handle(*handle), one(name));
        let (method, arguments) = match action {
            Split {
                var,
                outer,
                inner,
                factor: n,
            }
            | SplitPerThread {
                var,
                outer,
                inner,
                pieces: n,
            } => {
                let method = if matches!(action, Split { .. }) {
                    "split"
                } else {
                    "split_per_thread"
                };
                (
                    method,
                    format!("{}, {}, {}", one(var), one(outer), with(inner, n)),
                )
            }
            Tile {
                vars,
                outers,
                inners,
                factors,
            }
            | GpuTile {
                vars,
                outers,
                inners,
                factors,
            } => {
                let method = if matches!(action, Tile { .. }) {
                    "tile"
                } else {
                    "gpu_tile"
                };
                let factors = list(factors, i64::to_string);
                (
                    method,
                    format!("{}, {}, {}, {factors}", all(vars), all(outers), all(inners)),
                )
            }
            SplitAtRunTime {
                vars,
                outers,
                inners,
                factors,
            } => {
                let factors = factors.iter().map(|&factor| self.expr(factor));
                let factors = factors.collect::<Option<Vec<_>>>()?.join(", ");
                let loops = [vars, outers, inners].map(|names| all(names)).join(", ");
                ("tile", format!("{loops}, [{factors}]"))
            }
            Fuse {
                inner,
                outer,
                fused,
            } => ("fuse", [inner, outer, fused].map(one).join(", ")),
            Reorder(names) => ("reorder", all(names)),
            Rename { var, new } => ("rename", [var, new].map(one).join(", ")),
            Parallel(var) => ("parallel", one(var)),
            Vectorize(var, n) => ("vectorize", with(var, n)),
            Unroll(var, n) => ("unroll", with(var, n)),
            VectorizeAll(var) => ("vectorize_all", one(var)),
            UnrollAll(var) => ("unroll_all", one(var)),
            Partition(var, allowed) => ("partition", format!("{}, {allowed}", one(var))),
            Tail(tail) => ("tail", format!("Tail::{tail:?}")),
            ComputeRoot => ("compute_root", String::new()),
            ComputeAt(host, var) => ("compute_at", at(host, var)),
            ComputeInline => ("compute_inline", String::new()),
            ComputeWith(other, var) => ("compute_with", at(other, var)),
            Concurrent => ("concurrent", String::new()),
            Memoize => ("memoize", String::new()),
            StoreRoot => ("store_root", String::new()),
            StoreAt(host, var) => ("store_at", at(host, var)),
            HoistStorage(host, var) => ("hoist_storage", at(host, var)),
            HoistStorageRoot => ("hoist_storage_root", String::new()),
            RingBuffer(slots) => ("ring_buffer", slots.to_string()),
            FoldStorage(var, n) => ("fold_storage", with(var, n)),
            ReorderStorage(names) => ("reorder_storage", all(names)),
            AlignStorage(var, n) => ("align_storage", with(var, n)),
            AlignBounds {
                var,
                modulus,
                remainder,
            } => (
                "align_bounds",
                format!("{}, {remainder}", with(var, modulus)),
            ),
            StoreIn(memory) => ("store_in", format!("Memory::{memory:?}")),
            Prefetch { source, var, ahead } => {
                ("prefetch", format!("{}, {ahead}", at(source, var)))
            }
            StreamStores => ("stream_stores", String::new()),
            Staged { consumer: None, .. } => ("staged", String::new()),
            Staged {
                consumer: Some(reader),
                ..
            } => ("staged_for", self.handle(*reader)),
            CloneFor { consumer, .. } => ("clone_for", self.handle(*consumer)),
            StagedForAll { consumers, .. } => ("staged_for_all", self.handles(consumers)),
            CloneForAll { consumers, .. } => ("clone_for_all", self.handles(consumers)),
            Dims(names) => ("dims", all(names)),
            Bound { var, start, end } => (
                "bound",
                format!("{}, {}..{}", one(var), self.expr(*start)?, self.expr(*end)?),
            ),
            Interleaved { dim, extent } => ("interleaved", format!("{dim}, {extent}")),
            Estimate(extents) => ("estimate", list(extents, i64::to_string)),
            Specialize {
                condition,
                directives,
            } => {
                let inside = self.statements(directives, Some("special"))?.join(" ");
                (
                    "specialize",
                    format!("{}, |special| {{ {inside} }}", self.expr(*condition)?),
                )
            }
            Rfactor { var, new, .. } => ("rfactor", [var, new].map(one).join(", ")),
            AsUpdate { reduction, var, .. } => ("as_update", format!("{reduction}, {}", one(var))),
            Atomic => ("atomic", String::new()),
            // A waiver is the user's own to write.
            AllowRaces => return None,
            GpuBlocks(names) => ("gpu_blocks", all(names)),
            GpuThreads(names) => ("gpu_threads", all(names)),
            GpuLanes(var) => ("gpu_lanes", one(var)),
        };
        Some(format!("{method}({arguments})"))
    }

    /// An expression of the arguments, in which an `Index` is an `i32`.
    fn expr(&mut self, expr: Expr) -> Option<String> {
        let written = |scalar: Scalar| {
            if scalar == Scalar::Index {
                "i32"
            } else {
                scalar.name()
            }
        };
        if expr.tree_size() > 100 {
            return None;
        }
        Some(match *expr.kind() {
            Kind::Int(value) if expr.scalar() == Scalar::Bool => (value == 1).to_string(),
            Kind::Int(value) if expr.scalar().is_integer() => value.to_string(),
            Kind::Float(_) => format!("{:?}", expr.as_float().filter(|it| it.is_finite())?),
            Kind::Var(var) => {
                let mut sides = buffers(self.pipeline).flat_map(|(source, buffer)| {
                    let dims = buffer.dims.iter().enumerate();
                    dims.flat_map(move |(at, it)| {
                        [
                            (it.min, source, "min", at),
                            (it.extent, source, "extent", at),
                        ]
                    })
                });
                match sides.find(|it| it.0 == var) {
                    Some((_, source, part, dim)) => {
                        format!("{}.{part}({dim})", self.source(source))
                    }
                    None => word(var.name()),
                }
            }
            Kind::Cast(a) if written(a.scalar()) == written(expr.scalar()) => self.expr(a)?,
            Kind::Cast(a) => format!("({} as {})", self.expr(a)?, written(expr.scalar())),
            Kind::Unary(UnOp::Not, a) => format!("!{}", self.expr(a)?),
            Kind::Compare(op, a, b) => {
                let sign = match op {
                    CmpOp::Eq => "==",
                    CmpOp::Ne => "!=",
                    CmpOp::Lt => "<",
                    CmpOp::Le => "<=",
                };
                format!("({} {sign} {})", self.expr(a)?, self.expr(b)?)
            }
            Kind::Binary(op, a, b) => {
                let (a, b) = (self.expr(a)?, self.expr(b)?);
                let sign = match op {
                    BinOp::Add => "+",
                    BinOp::Sub => "-",
                    BinOp::Mul => "*",
                    BinOp::Div => "/",
                    BinOp::Rem => "%",
                    BinOp::And => "&",
                    BinOp::Or => "|",
                    BinOp::Min => {
                        return Some(format!("{}::min({a}, {b})", written(expr.scalar())));
                    }
                    BinOp::Max => {
                        return Some(format!("{}::max({a}, {b})", written(expr.scalar())));
                    }
                    BinOp::DivEuclid => {
                        return Some(format!("{}::div_euclid({a}, {b})", written(expr.scalar())));
                    }
                    _ => return None,
                };
                format!("({a} {sign} {b})")
            }
            _ => return None,
        })
    }
}

/// The stage that a directive makes, and a word for it.
fn made_by(action: &Action) -> Option<(StageId, &'static str)> {
    match *action {
        Action::Staged { result, .. } | Action::StagedForAll { result, .. } => {
            Some((result, "copy"))
        }
        Action::CloneFor { result, .. } | Action::CloneForAll { result, .. } => {
            Some((result, "clone"))
        }
        Action::Rfactor { result, .. } => Some((result, "partial")),
        Action::AsUpdate { result, .. } => Some((result, "total")),
        _ => None,
    }
}

//! Writes directives, and applies each at once so that the next can name what it made.

use crate::model::coords::FIRST_RANGE;
use crate::model::sizes::FEW;
use crate::model::work::Work;
use crate::state::Tiling;
use halide_ir::{Action, Directive, Handle, Name, Source, StageId};
use halide_manifest::diagnostic::{Result, Span};
use halide_schedule::{Nest, Plan, StagePlan, apply_all};

#[derive(Clone)]
pub struct Script {
    pub plan: Plan,
    pub directives: Vec<Directive>,
    subject: Handle,
}

/// What is left of each axis of a definition, and its name: `domain()` loops from dimension 0, and
/// then ranges from the innermost.
pub struct Loops(Vec<(usize, String)>);

impl Loops {
    /// Also makes the definition the script's subject.
    pub fn of(script: &mut Script, work: &Work, stage: StageId) -> Loops {
        let (_, nest) = script.on(stage, work.definition).own();
        Loops(
            work.axes()
                .map(|it| (it.id, nest.names[it.place].clone()))
                .collect(),
        )
    }

    pub fn find(&self, axis: usize) -> Option<&str> {
        self.0.iter().find(|it| it.0 == axis).map(|it| &*it.1)
    }

    pub fn name(&self, axis: usize) -> &str {
        self.find(axis).expect("the axis has a loop")
    }

    pub fn take(&mut self, axis: usize) -> String {
        let name = self.name(axis).to_owned();
        self.0.retain(|it| it.0 != axis);
        name
    }

    pub fn ranges(&self) -> Vec<String> {
        let ranges = self.0.iter().filter(|it| it.0 >= FIRST_RANGE);
        ranges.map(|it| it.1.clone()).collect()
    }

    pub fn domains(&self) -> Vec<String> {
        let domains = self.0.iter().filter(|it| it.0 < FIRST_RANGE);
        domains.map(|it| it.1.clone()).collect()
    }
}

impl Script {
    pub fn new(plan: Plan) -> Self {
        let subject = Handle {
            source: Source::Stage(StageId(0)),
            update: None,
            span: Span::default(),
        };
        Script {
            plan,
            directives: Vec::new(),
            subject,
        }
    }

    pub fn handle(&self, source: Source, definition: usize) -> Handle {
        let span = match source {
            Source::Stage(stage) => self.plan.pipeline.stage(stage).span,
            _ => self.plan.pipeline.span,
        };
        Handle {
            source,
            update: definition.checked_sub(1),
            span,
        }
    }

    /// Makes a definition the subject of the directives that follow.
    pub fn on(&mut self, stage: StageId, definition: usize) -> &mut Self {
        self.on_source(Source::Stage(stage), definition)
    }

    pub fn on_source(&mut self, source: Source, definition: usize) -> &mut Self {
        self.on_handle(self.handle(source, definition))
    }

    pub fn on_handle(&mut self, handle: Handle) -> &mut Self {
        self.subject = handle;
        self
    }

    pub fn subject(&self) -> Handle {
        self.subject
    }

    pub fn name(&self, text: &str) -> Name {
        Name {
            text: text.to_owned(),
            span: self.subject.span,
        }
    }

    pub fn add(&mut self, action: Action) -> Result<()> {
        self.directives.push(Directive {
            span: self.subject.span,
            subject: self.subject,
            action,
        });
        apply_all(
            &mut self.plan,
            &self.directives[self.directives.len() - 1..],
        )
    }

    /// Adds a directive that makes a stage, and returns that.
    pub fn add_stage(&mut self, action: impl FnOnce(StageId) -> Action) -> Result<StageId> {
        let stage = StageId(self.plan.stages.len());
        self.add(action(stage))?;
        Ok(stage)
    }

    pub fn names(&self, texts: &[String]) -> Vec<Name> {
        texts.iter().map(|text| self.name(text)).collect()
    }

    fn own(&self) -> (&StagePlan, &Nest) {
        let Source::Stage(stage) = self.subject.source else {
            unreachable!("only a stage has loops")
        };
        let own = self.plan.of(stage);
        (own, &own.nests[self.subject.update.map_or(0, |it| it + 1)])
    }

    /// The subject's loops, innermost first.
    pub fn loop_names(&self) -> Vec<String> {
        let (_, nest) = self.own();
        let named = nest.loops.iter().rev().filter(|it| it.named);
        named.map(|it| nest.names[it.axis].clone()).collect()
    }

    /// A name like `stem` that the subject's stage does not use.
    pub fn fresh(&self, stem: &str) -> String {
        let ((own, nest), mut name) = (self.own(), stem.to_owned());
        while nest.names.contains(&name) || own.dim_names.contains(&name) {
            name.push('_');
        }
        name
    }

    pub fn fresh_name(&self, stem: &str) -> Name {
        self.name(&self.fresh(stem))
    }

    /// Splits a loop, whose inner part keeps the name, and returns the outer part's.
    pub fn split(&mut self, var: &str, role: &str, factor: i64) -> Result<String> {
        let outer = self.fresh(&format!("{var}_{role}"));
        self.add(Action::Split {
            var: self.name(var),
            outer: self.name(&outer),
            inner: self.name(var),
            factor,
        })?;
        Ok(outer)
    }

    pub fn split_per_thread(&mut self, var: &str, pieces: i64) -> Result<String> {
        let outer = self.fresh(&format!("{var}_strip"));
        self.add(Action::SplitPerThread {
            var: self.name(var),
            outer: self.name(&outer),
            inner: self.name(var),
            pieces,
        })?;
        Ok(outer)
    }

    /// Splits a tile off the loops, and returns its own with their axes, innermost first.
    pub fn tile(
        &mut self,
        loops: &mut Loops,
        work: &Work,
        tiling: &Tiling,
    ) -> Result<Vec<(usize, String)>> {
        let mut axes = Vec::from_iter(work.axes().filter(|it| tiling.span(it.id) > 1));
        // Vectors come first, then the channels that one pixel has, and the range last.
        axes.sort_by_key(|it| {
            let is_vector = tiling.across == Some(it.id) || it.id == 1 && tiling.packed > 1;
            (
                !is_vector,
                it.id >= FIRST_RANGE,
                !is_vector && it.extent > FEW,
            )
        });
        let mut inside = Vec::new();
        for axis in axes.into_iter().map(|it| it.id) {
            let var = loops.name(axis);
            let [outer, inner] = ["o", "i"].map(|part| self.fresh(&format!("{var}{part}")));
            self.add(Action::Split {
                var: self.name(var),
                outer: self.name(&outer),
                inner: self.name(&inner),
                factor: tiling.span(axis),
            })?;
            loops
                .0
                .iter_mut()
                .filter(|it| it.0 == axis)
                .for_each(|it| it.1 = outer.clone());
            inside.push((axis, inner));
        }
        Ok(inside)
    }

    /// Vectorises and unrolls the loops that [`Script::tile`] returned.
    pub fn expand(&mut self, inside: &[(usize, String)], tiling: &Tiling) -> Result<()> {
        for (axis, name) in inside {
            let (name, copies) = (self.name(name), i64::from(tiling.unrolled[*axis]));
            let lanes = tiling.span(*axis) / copies;
            // A GPU's thread loads its neighbouring points as one vector.
            if lanes > 1 && copies == 1 || lanes == 1 && tiling.across == Some(*axis) {
                self.add(Action::VectorizeAll(name))?;
                continue;
            } else if lanes > 1 {
                self.add(Action::Vectorize(name.clone(), lanes))?;
            }
            self.add(Action::UnrollAll(name))?;
        }
        Ok(())
    }

    /// Orders loops, unless they are in that order.
    pub fn reorder(&mut self, innermost_first: &[String]) -> Result<()> {
        let mut present = self.loop_names();
        present.retain(|name| innermost_first.contains(name));
        if present == innermost_first {
            return Ok(());
        }
        self.add(Action::Reorder(self.names(innermost_first)))
    }

    /// Fuses adjacent loops, and returns the name of the one that is left.
    pub fn fuse(&mut self, innermost_first: &[String], stem: &str) -> Result<Option<String>> {
        let Some((mut inner, others)) =
            innermost_first.split_first().map(|it| (it.0.clone(), it.1))
        else {
            return Ok(None);
        };
        let fused = self.fresh(stem);
        for outer in others {
            self.add(Action::Fuse {
                inner: self.name(&inner),
                outer: self.name(outer),
                fused: self.name(&fused),
            })?;
            inner = fused.clone();
        }
        Ok(Some(inner))
    }
}

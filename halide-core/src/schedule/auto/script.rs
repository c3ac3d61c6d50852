//! Writes directives, and applies each at once so that the next can name what it made.

use crate::diagnostic::{Result, Span};
use crate::ir::{Action, Directive, Handle, Name, Source, StageId};
use crate::schedule::{Plan, apply};

pub struct Script<'a> {
    pub plan: &'a mut Plan,
    pub directives: Vec<Directive>,
    subject: Handle,
}

impl<'a> Script<'a> {
    pub fn new(plan: &'a mut Plan) -> Self {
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
        self.subject = self.handle(source, definition);
        self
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
        apply::apply_all(self.plan, &self.directives[self.directives.len() - 1..])
    }

    /// Adds a directive that makes a stage, and returns that.
    pub fn add_stage(&mut self, action: impl FnOnce(StageId) -> Action) -> Result<StageId> {
        let stage = StageId(self.plan.stages.len());
        self.add(action(stage))?;
        Ok(stage)
    }

    /// A name like `stem` that the subject's stage does not use.
    pub fn fresh(&self, stem: &str) -> String {
        let Source::Stage(stage) = self.subject.source else {
            return stem.to_owned();
        };
        let own = self.plan.of(stage);
        let nest = &own.nests[self.subject.update.map_or(0, |index| index + 1)];
        let mut name = stem.to_owned();
        while nest.names.contains(&name) || own.dim_names.contains(&name) {
            name.push('_');
        }
        name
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

    pub fn reorder(&mut self, innermost_first: &[String]) -> Result<()> {
        if innermost_first.len() < 2 {
            return Ok(());
        }
        self.add(Action::Reorder(
            innermost_first.iter().map(|text| self.name(text)).collect(),
        ))
    }

    /// Fuses adjacent loops, and returns the name of the one that is left.
    pub fn fuse(&mut self, innermost_first: &[String]) -> Result<String> {
        let mut inner = innermost_first[0].clone();
        for outer in &innermost_first[1..] {
            let fused = self.fresh("task");
            self.add(Action::Fuse {
                inner: self.name(&inner),
                outer: self.name(outer),
                fused: self.name(&fused),
            })?;
            inner = fused;
        }
        Ok(inner)
    }
}

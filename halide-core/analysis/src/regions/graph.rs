//! Which stage reads which.

use halide_ir::{Expr, Kind, Pipeline, Set, Source, StageId};

/// The sources that the expressions read, each once.
pub fn sources_read(exprs: &[Expr]) -> Vec<Source> {
    let (mut seen, mut sources) = (Set::default(), Vec::new());
    for expr in exprs {
        expr.walk_unseen(&mut seen, &mut |node| {
            if let Kind::Read(read) = node.kind()
                && !sources.contains(&read.source)
            {
                sources.push(read.source);
            }
            node.has_reads()
        });
    }
    sources
}

pub struct Graph {
    /// For each stage, the other stages that it reads. A result reads all the parts of its iteration.
    pub producers: Vec<Vec<StageId>>,
    /// The stages that an output depends on, each after its producers.
    pub order: Vec<StageId>,
    /// For each of those stages, the innermost iteration whose step it is in.
    pub steps: Vec<Option<usize>>,
}

impl Graph {
    pub fn of(pipeline: &Pipeline) -> Graph {
        let producers = pipeline.stages.iter().enumerate().map(|(own, stage)| {
            let others = |source| match source {
                Source::Stage(id) if id.0 != own => Some(id),
                _ => None,
            };
            sources_read(&stage.exprs())
                .into_iter()
                .filter_map(others)
                .collect()
        });
        let mut graph = Graph {
            producers: producers.collect(),
            order: Vec::new(),
            steps: vec![None; pipeline.stages.len()],
        };
        for iteration in &pipeline.iterations {
            for carried in &iteration.carried {
                graph.producers[carried.result.0] = iteration.parts();
            }
        }
        graph.order = graph.upstream(pipeline.outputs.iter().map(|output| output.stage));
        if !pipeline.iterations.is_empty() {
            graph.find_steps(pipeline);
        }
        graph
    }

    /// A stage is in every step that one of its producers is in, unless it is that iteration's result.
    fn find_steps(&mut self, pipeline: &Pipeline) {
        let mut around = vec![Set::<usize>::default(); pipeline.stages.len()];
        for &stage in &self.order {
            let producers = self.producers[stage.0].iter();
            let mut own: Set<_> = producers.flat_map(|it| &around[it.0]).copied().collect();
            match pipeline.carrying(stage) {
                Some((index, carried)) if carried.result == stage => own.remove(&index),
                Some((index, _)) => own.insert(index),
                None => false,
            };
            self.steps[stage.0] = own.iter().copied().min();
            around[stage.0] = own;
        }
    }

    /// These stages and all that they depend on, each after its producers.
    pub fn upstream(&self, stages: impl IntoIterator<Item = StageId>) -> Vec<StageId> {
        fn visit(graph: &Graph, stage: StageId, seen: &mut [bool], order: &mut Vec<StageId>) {
            if !std::mem::replace(&mut seen[stage.0], true) {
                graph.producers[stage.0]
                    .iter()
                    .for_each(|&next| visit(graph, next, seen, order));
                order.push(stage);
            }
        }
        let (mut seen, mut order) = (vec![false; self.producers.len()], Vec::new());
        stages
            .into_iter()
            .for_each(|stage| visit(self, stage, &mut seen, &mut order));
        order
    }

    /// Whether `consumer` reads `producer`, directly or through others.
    pub fn depends_on(&self, consumer: StageId, producer: StageId) -> bool {
        consumer != producer && self.upstream([consumer]).contains(&producer)
    }
}

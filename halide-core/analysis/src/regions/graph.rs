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
    /// For each stage, the other stages that it reads.
    pub producers: Vec<Vec<StageId>>,
    /// The stages that an output depends on, each after its producers.
    pub order: Vec<StageId>,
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
        };
        graph.order = graph.upstream(pipeline.outputs.iter().map(|output| output.stage));
        graph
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

//! What the generator of schedules needs to know about an algorithm.

use halide_core::ir::Scalar;
use std::collections::BTreeSet;

const DIMS: [&str; 3] = ["x", "y", "z"];

/// An input or a stage.
#[derive(Clone)]
pub(super) struct Node {
    pub name: String,
    pub dims: Vec<String>,
    pub element: Element,
    /// The pure definition and then the updates. An input has none.
    pub definitions: Vec<Definition>,
    pub is_output: bool,
    pub role: Role,
}

/// What a node is to a loop that hands stages from step to step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Outside,
    /// It is defined in the loop's body, so no variable holds it afterwards.
    InStep,
    /// It is also what the step hands on, so it is computed at the root.
    Next,
    /// It stands for a variable that the loop assigns, which takes no directives.
    State,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Element {
    Scalar(Scalar),
    Pair(Scalar, Scalar),
    Array(Scalar, usize),
}

#[derive(Clone, Default)]
pub(super) struct Definition {
    /// Outermost first.
    pub loops: Vec<Loop>,
    /// The other nodes that it reads.
    pub reads: BTreeSet<usize>,
}

#[derive(Clone)]
pub(super) struct Loop {
    pub name: String,
    pub freedom: Freedom,
    /// Where it is known at compile time.
    pub extent: Option<i64>,
    /// The dimension that the loop moves along, if there is just one.
    pub dim: Option<usize>,
    pub is_parallel: bool,
    /// Whether all of it is vectorised or unrolled.
    pub is_expanded: bool,
    pub unit: Unit,
}

/// What runs a loop's iterations.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Unit {
    /// Whatever runs the code around it.
    Cpu,
    Block,
    Thread,
    Lane,
}

/// What may be done with a loop's iterations, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Freedom {
    Ordered,
    /// They combine values with an operator that is associative and commutative.
    Reduction,
    Independent,
}

impl Node {
    /// A stage with a pure definition alone.
    pub fn stage(
        name: String,
        dims: Vec<String>,
        element: Element,
        reads: BTreeSet<usize>,
    ) -> Node {
        let loops = dims
            .iter()
            .enumerate()
            .rev()
            .map(|(dim, name)| Loop::over(dim, name));
        let definitions = vec![Definition {
            loops: loops.collect(),
            reads,
        }];
        Node {
            name,
            dims,
            element,
            definitions,
            is_output: false,
            role: Role::Outside,
        }
    }

    pub fn is_input(&self) -> bool {
        self.definitions.is_empty()
    }

    pub fn reads(&self, other: usize) -> bool {
        self.definitions
            .iter()
            .any(|definition| definition.reads.contains(&other))
    }

    /// How a schedule names one of the definitions.
    pub fn handle(&self, definition: usize) -> String {
        match definition {
            0 => self.name.clone(),
            _ => format!("{}.update({})", self.name, definition - 1),
        }
    }
}

impl Loop {
    pub fn new(name: &str, freedom: Freedom, extent: Option<i64>) -> Loop {
        let name = name.to_owned();
        Loop {
            name,
            freedom,
            extent,
            dim: None,
            is_parallel: false,
            is_expanded: false,
            unit: Unit::Cpu,
        }
    }

    pub fn over(dim: usize, name: &str) -> Loop {
        Loop {
            dim: Some(dim),
            ..Loop::new(name, Freedom::Independent, None)
        }
    }
}

pub(super) fn dim_names(count: usize) -> Vec<String> {
    DIMS[..count].iter().map(|&name| name.to_owned()).collect()
}

/// Whether `reader` reads `source`, directly or through others.
pub(super) fn depends_on(nodes: &[Node], reader: usize, source: usize) -> bool {
    let mut reads = nodes[reader]
        .definitions
        .iter()
        .flat_map(|definition| &definition.reads);
    reads.any(|&read| read == source || depends_on(nodes, read, source))
}

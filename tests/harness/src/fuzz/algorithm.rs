//! Random algorithms: a few inputs, and a small graph of stages over them.

use super::dice::Dice;
use super::expression::Scope;
use super::model::{Element, Node, Role, dim_names};
use super::results::Returned;
use halide_core::ir::Scalar;

/// Every pipeline has these, and shrinking drops those that it does not use.
const SCALARS: &str = "#[range(0..=5)] n: i32, gain: f32, flag: bool";
const TABLE: &str = "const TABLE: [i16; 8] = [3, -7, 120, 0, 9, -300, 41, 5];";

pub(super) struct Algorithm<'a> {
    pub dice: &'a mut Dice,
    pub nodes: Vec<Node>,
    /// The statements of the body.
    pub lines: Vec<String>,
    /// The nodes that a new stage may read at any point.
    pub readable: Vec<usize>,
    /// The inputs whose sizes may be used, because they are read under a boundary condition.
    pub measured: Vec<usize>,
    /// Whether the pipeline has `fast_math`, and so keeps to the values of `smooth.rs`.
    pub is_smooth: bool,
    /// The numbers that the loops around a new stage carry, which its values then include.
    pub carried: Vec<String>,
    parameters: Vec<String>,
    /// The number of dimensions that most nodes have.
    rank: usize,
}

/// An algorithm's text, on either side of its schedule.
pub(super) struct Text {
    pub before: String,
    pub after: String,
    /// The stage that a schedule takes for an output, if only lists and values are made of it.
    pub stand_in: Option<String>,
}

/// With `measures_output`, the scalar `n` comes from the width of a returned grid, if there is one.
pub(super) fn generate(
    dice: &mut Dice,
    fast_math: bool,
    has_results: bool,
    measures_output: bool,
) -> (Vec<Node>, Text) {
    let rank = dice.pick(&[1, 2, 2, 2, 2, 2, 3]);
    let (nodes, lines, readable, measured, parameters) = Default::default();
    let mut algorithm = Algorithm {
        dice,
        nodes,
        lines,
        readable,
        measured,
        is_smooth: fast_math,
        carried: Vec::new(),
        parameters,
        rank,
    };
    for name in ["a", "b"].iter().take(algorithm.dice.pick(&[1, 1, 2])) {
        algorithm.input(name);
    }
    let stages = algorithm.dice.pick(&[1, 2, 2, 3, 3, 3, 4, 4, 5]);
    let (has_two_outputs, is_in_place) = (algorithm.dice.chance(15), algorithm.dice.chance(7));
    let is_in_place = is_in_place && !fast_math;
    let iterates = !fast_math && algorithm.dice.chance(12);
    let iterates_before = if iterates {
        algorithm.dice.below(stages)
    } else {
        stages
    };
    let mut returned = Vec::new();
    for number in 0..stages {
        if number == iterates_before {
            algorithm.iteration(0);
        }
        let is_last = number + 1 == stages;
        let is_output = is_last || has_two_outputs && number + 2 == stages;
        let stage = match is_last && is_in_place {
            true => algorithm.in_place(),
            false => algorithm.stage(number, is_last, is_output),
        };
        algorithm.nodes[stage].is_output = is_output;
        returned.extend((is_output && !(is_last && is_in_place)).then_some(stage));
    }
    let grid = |&stage: &usize| Returned {
        ty: buffer_type("Out", &algorithm.nodes[stage]),
        value: algorithm.nodes[stage].name.clone(),
    };
    let (mut results, mut stand_in) = (Vec::from_iter(returned.iter().map(grid)), None);
    if let Some(&last) = returned.last().filter(|_| has_results) {
        if algorithm.dice.chance(75) {
            stand_in = results.pop().map(|grid| grid.value);
        }
        for _ in 0..algorithm.dice.pick(&[1, 1, 2]) {
            results.push(algorithm.result(last));
        }
    }
    let is_wide_grid =
        |node: &&Node| !node.dims.is_empty() && stand_in.as_ref() != Some(&node.name);
    let mut grids = returned.iter().map(|&stage| &algorithm.nodes[stage]);
    if let Some(Node { name, .. }) = grids.find(is_wide_grid).filter(|_| measures_output) {
        algorithm
            .parameters
            .push(format!("#[extent_of({name}, 0)] width: i32"));
        algorithm.lines.insert(0, "let n = width % 6;".to_owned());
    }
    let text = algorithm.text(&results, stand_in);
    (algorithm.nodes, text)
}

fn buffer_type(kind: &str, node: &Node) -> String {
    match node.element {
        Element::Array(scalar, count) => {
            format!("{kind}<[{scalar}; {count}], {}>", node.dims.len())
        }
        Element::Scalar(scalar) => format!("{kind}<{scalar}, {}>", node.dims.len()),
        Element::Pair(..) => unreachable!("no buffer holds pairs"),
    }
}

impl Algorithm<'_> {
    pub fn scalar(&mut self) -> Scalar {
        use Scalar::*;
        if self.is_smooth {
            return self.dice.pick(&[F32, F32, F32, F64]);
        }
        self.dice.pick(&[
            U8, U8, U8, U16, U16, I16, I32, I32, I32, U32, F32, F32, F32, I8, I64, U64, F64,
        ])
    }

    pub fn element(&mut self, is_buffer: bool) -> Element {
        match self.dice.below(20) {
            0 => Element::Array(self.scalar(), self.dice.pick(&[2, 3, 4])),
            1 | 2 if !is_buffer && !self.is_smooth => Element::Pair(self.scalar(), self.scalar()),
            _ => Element::Scalar(self.scalar()),
        }
    }

    pub fn dims(&mut self, least: usize) -> Vec<String> {
        let is_odd = self.dice.chance(15);
        dim_names(if is_odd {
            self.dice.pick(&[0, 1, 1, 1, 2, 2, 3]).max(least)
        } else {
            self.rank
        })
    }

    pub fn add(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn input(&mut self, name: &str) {
        let (dims, element) = (self.dims(1), self.element(true));
        let element = match self.is_smooth {
            true => Element::Scalar(Scalar::U8),
            false => element,
        };
        let node = Node {
            name: name.to_owned(),
            dims,
            element,
            definitions: Vec::new(),
            is_output: false,
            role: Role::Outside,
        };
        self.parameters
            .push(format!("{name}: {}", buffer_type("In", &node)));
        let mut source = self.add(node);
        if self.dice.chance(55) {
            self.measured.push(source);
            source = self.with_boundary(source);
        }
        self.readable.push(source);
    }

    /// Puts a boundary condition on a node.
    fn with_boundary(&mut self, source: usize) -> usize {
        let Node {
            ref name,
            ref dims,
            element,
            ..
        } = self.nodes[source].clone();
        let mut arguments = Vec::new();
        if !self.nodes[source].is_input() {
            let sides = dims
                .iter()
                .map(|_| self.dice.pick(&["0..9", "-2..5", "1..n + 2", ".."]));
            arguments.push(format!("({})", sides.collect::<Vec<_>>().join(", ")));
        }
        let suffix = if arguments.is_empty() { "" } else { "_in" };
        let condition = match (self.dice.below(8), element) {
            (0 | 1, Element::Scalar(scalar)) => {
                arguments.insert(0, self.literal(scalar));
                "constant_exterior"
            }
            (2, _) => "repeat_image",
            (3, _) => "mirror_image",
            (4, _) => "mirror_interior",
            _ => "repeat_edge",
        };
        self.lines.push(format!(
            "let {name}e = {name}.{condition}{suffix}({});",
            arguments.join(", ")
        ));
        self.add(Node::stage(
            format!("{name}e"),
            dims.clone(),
            element,
            [source].into(),
        ))
    }

    /// The readable nodes that nothing reads yet.
    pub fn unread(&self) -> Vec<usize> {
        let is_unread = |&node: &usize| {
            !self.nodes[node].is_output && !self.nodes.iter().any(|reader| reader.reads(node))
        };
        self.readable.iter().copied().filter(is_unread).collect()
    }

    fn stage(&mut self, number: usize, is_last: bool, is_output: bool) -> usize {
        let (name, dims, element) = (format!("f{number}"), self.dims(0), self.element(is_output));
        let mut wanted = self.unread();
        if !is_last {
            // Most stages continue a chain, and the others branch off it.
            let branch = self.dice.pick(&self.readable);
            wanted = vec![
                wanted
                    .pop()
                    .filter(|_| self.dice.chance(70))
                    .unwrap_or(branch),
            ];
        }
        self.define(name, dims, element, wanted, is_output)
    }

    /// Adds a stage that reads each of `wanted`. Unless it `is_bare`, it may get a boundary condition.
    pub fn define(
        &mut self,
        name: String,
        dims: Vec<String>,
        element: Element,
        mut wanted: Vec<usize>,
        is_bare: bool,
    ) -> usize {
        let updates = self.dice.pick(&[0, 0, 0, 0, 0, 0, 1, 1, 1, 2]);
        let mut scope = Scope::over(&dims);
        scope.carried.clone_from(&self.carried);
        let for_updates = if updates > 0 && self.dice.chance(60) {
            std::mem::take(&mut wanted)
        } else {
            Vec::new()
        };
        let value = self.whole_value(element, &wanted, &mut scope);
        let binding = if updates > 0 { "let mut" } else { "let" };
        self.lines
            .push(format!("{binding} {name} = |{}| {value};", dims.join(", ")));
        let has_boundary = !is_bare && dims.len() > 1 && self.dice.chance(4);
        let stage = self.add(Node::stage(name, dims, element, scope.reads));
        for number in 0..updates {
            self.update(stage, if number == 0 { &for_updates } else { &[] }, false);
        }
        let readable = if has_boundary {
            self.with_boundary(stage)
        } else {
            stage
        };
        self.readable.push(readable);
        stage
    }

    fn in_place(&mut self) -> usize {
        let (dims, element) = (dim_names(self.rank), Element::Scalar(self.scalar()));
        let node = Node::stage("io".to_owned(), dims, element, [].into());
        self.parameters
            .push(format!("mut io: {}", buffer_type("InOut", &node)));
        let (wanted, stage) = (self.unread(), self.add(node));
        self.update(stage, &wanted, true);
        if self.dice.chance(30) {
            self.update(stage, &[], true);
        }
        stage
    }

    fn text(&self, returned: &[Returned], stand_in: Option<String>) -> Text {
        let list = |show: fn(&Returned) -> &str| {
            let items: Vec<_> = returned.iter().map(show).collect();
            if items.len() == 1 {
                items.join("")
            } else {
                format!("({})", items.join(", "))
            }
        };
        let (result, value) = match returned {
            [] => Default::default(),
            _ => (
                format!(" -> {}", list(|result| &result.ty)),
                format!("    {}\n", list(|result| &result.value)),
            ),
        };
        let body: String = self
            .lines
            .iter()
            .map(|line| format!("    {line}\n"))
            .collect();
        let table = if body.contains("TABLE") {
            format!("{TABLE}\n")
        } else {
            String::new()
        };
        let parameters = self.parameters.join(", ");
        let options = if self.is_smooth { "(fast_math)" } else { "" };
        let before = format!(
            "{table}#[pipeline{options}]\nfn fuzzed({parameters}, {SCALARS}){result} {{\n{body}"
        );
        Text {
            before,
            after: format!("{value}}}\n"),
            stand_in,
        }
    }

    /// An `i32` that depends only on the arguments, and is seldom far from 0.
    pub fn limit(&mut self, dim: usize) -> String {
        let input = self
            .dice
            .pick_any(self.measured.iter().map(|&input| &self.nodes[input]));
        match (self.dice.below(5), input) {
            (0, _) => "n".to_owned(),
            (1, Some(input)) => format!("{}.extent({})", input.name, dim % input.dims.len()),
            _ => self.dice.int(-2..=12).to_string(),
        }
    }
}

//! Random loops that hand stages from step to step.

use super::algorithm::Algorithm;
use super::expression::Scope;
use super::model::{Definition, Element, Node, Role};

impl Algorithm<'_> {
    /// Adds a loop, after which its variables can be read. `depth` loops are around it.
    pub fn iteration(&mut self, depth: usize) {
        let stem = format!("g{}", self.lines.len());
        let mut states = Vec::new();
        for number in 0..self.dice.pick(&[1, 1, 1, 2]) {
            states.push(self.state(format!("{stem}s{number}")));
        }
        let (counter, total, scalar) = (format!("{stem}k"), format!("{stem}t"), self.scalar());
        let first = self.literal(scalar);
        self.lines.push(format!("let mut {total} = {first};"));
        let count = self.dice.pick(&["n", "n", "n - 2", "2 * n", "17"]);
        let header = match self.dice.below(6) {
            0 => format!("let mut {counter} = 0; while {counter} < n {{ {counter} += 1;"),
            1 => format!(
                "let mut {counter} = 0; loop {{ {counter} += 1; if {counter} > n {{ break; }}"
            ),
            2 => format!("for {counter} in (0..{count}).rev() {{"),
            _ => format!("for {counter} in 0..{count} {{"),
        };
        self.lines.push(header);
        let (outer, first_node, carried) =
            (self.readable.clone(), self.nodes.len(), self.carried.len());
        for number in [counter, total.clone()] {
            self.carried.extend(self.dice.chance(35).then_some(number));
        }
        if depth == 0 && self.dice.chance(12) {
            self.iteration(depth + 1);
        }
        for number in 0..self.dice.pick(&[0, 0, 1, 2]) {
            let (dims, element) = (self.dims(0), self.element(false));
            let wanted = vec![self.dice.pick(&states).0];
            self.define(format!("{stem}a{number}"), dims, element, wanted, false);
        }
        let mut nexts = Vec::new();
        for (number, &(state, _)) in states.iter().enumerate() {
            let Node { dims, element, .. } = self.nodes[state].clone();
            let mut wanted = self.unread();
            wanted.extend((!wanted.contains(&state)).then_some(state));
            nexts.push(self.define(format!("{stem}n{number}"), dims, element, wanted, true));
        }
        let mut ends = Vec::new();
        for (&next, (state, boundary)) in nexts.iter().zip(&states) {
            let (next, state) = (&self.nodes[next].name, &self.nodes[*state].name);
            ends.push(format!("{state} = {next}.{boundary};"));
        }
        let mut scope = Scope::default();
        if self.dice.chance(50) {
            let term = self.sum_of(scalar, &nexts[..1], &mut scope);
            self.lines.push(format!("{total} = {total} + {term};"));
        }
        if self.dice.chance(40) {
            let jump = self.dice.pick(&["break", "break", "continue"]);
            let exit = format!("if {} {{ {jump}; }}", self.condition(0, &mut scope));
            ends.insert(self.dice.below(ends.len() + 1), exit);
        }
        self.lines.extend(ends);
        self.lines.push("}".to_owned());

        self.carried.truncate(carried);
        for node in first_node..self.nodes.len() {
            let role = &mut self.nodes[node].role;
            *role = (*role).max(if nexts.contains(&node) {
                Role::Next
            } else {
                Role::InStep
            });
        }
        self.readable = outer;
        scope.reads.extend(nexts);
        for (state, _) in states {
            let mut result = self.nodes[state].clone();
            result.definitions[0].reads = scope.reads.clone();
            let result = self.add(result);
            self.readable.retain(|&it| it != state);
            self.readable.push(result);
        }
    }

    /// Declares a variable for the loop. Returns its node, and the boundary condition that steps give it.
    fn state(&mut self, name: String) -> (usize, String) {
        let (dims, element) = (self.dims(1), self.element(false));
        let mut sides = Vec::new();
        for dim in 0..dims.len() {
            let limit = self.limit(dim);
            let sides_to_pick = [
                "0..6".to_owned(),
                "-2..3".to_owned(),
                "1..n".to_owned(),
                format!("0..{limit}"),
            ];
            sides.push(self.dice.pick(&sides_to_pick));
        }
        let sides = format!("({})", sides.join(", "));
        let boundary = match (self.dice.below(8), element) {
            (0..=2, Element::Scalar(scalar)) => {
                format!("constant_exterior_in({}, {sides})", self.literal(scalar))
            }
            (3, _) => format!("repeat_image_in({sides})"),
            (4, _) => format!("mirror_interior_in({sides})"),
            _ => format!("repeat_edge_in({sides})"),
        };
        let wanted = self.unread();
        let initial = self.define(format!("{name}i"), dims.clone(), element, wanted, true);
        let mut value = self.nodes[initial].name.clone();
        if self.dice.chance(60) {
            value += &format!(".{boundary}");
        }
        self.lines.push(format!("let mut {name} = {value};"));
        let state = self.add(Node {
            definitions: vec![Definition {
                loops: Vec::new(),
                reads: [initial].into(),
            }],
            role: Role::State,
            ..Node::stage(name, dims, element, [].into())
        });
        self.readable.push(state);
        (state, boundary)
    }
}

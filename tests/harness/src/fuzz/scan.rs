//! Random local variables and `break`s for the loops of an update.

use super::algorithm::Algorithm;
use super::expression::Scope;

/// The statements that give an update a local variable.
pub(super) struct Scan {
    /// How many of the update's headers are outside the declaration.
    depth: usize,
    declaration: String,
    /// At the start of the innermost body.
    step: String,
    /// At its end, and after the loop that the declaration stands before.
    last: String,
    after: String,
}

impl Algorithm<'_> {
    /// `outer` is the scope outside all ranges, whose headers are `first..count`. What is then written
    /// in `inner` uses the variable.
    pub fn scan(
        &mut self,
        stage: usize,
        (first, count): (usize, usize),
        outer: &mut Scope,
        inner: &mut Scope,
    ) -> Scan {
        let (name, scalar) = (format!("v{}", self.lines.len()), self.scalar());
        let depth = first + self.dice.below(count - first);
        let initial = match self.dice.below(3) {
            0 => format!("(0 as {scalar})"),
            1 => self.literal(scalar),
            _ => self.value(scalar, 1, outer),
        };
        let (factor, term) = (self.literal(scalar), self.value(scalar, 1, inner));
        let mut step = format!("{name} = {name} * {factor} + {term};");
        if self.dice.chance(25) {
            step = format!("if {} {{ {step} }}", self.condition(0, inner));
        }
        let mut last = String::new();
        if self.dice.chance(40) {
            let test = match self.dice.chance(50) {
                true => format!("{name} > {}", self.literal(scalar)),
                false => self.condition(0, inner),
            };
            let label = first + self.dice.below(count - first);
            let jump = self.dice.pick(&["break", "break", "continue"]);
            let place = if self.dice.chance(50) {
                &mut step
            } else {
                &mut last
            };
            *place += &format!(" if {test} {{ {jump} 'l{label}; }}");
        }
        inner.carried.push(name.clone());
        let mut after = String::new();
        let node = self.nodes[stage].clone();
        if depth > 0 && node.name != "io" && self.dice.chance(25) {
            outer.carried.push(name.clone());
            let value = self.whole_value(node.element, &[], outer);
            after = format!(
                "{}[({})] = {value};",
                node.name,
                outer.coordinates.join(", ")
            );
        }
        inner.reads.extend(&outer.reads);
        Scan {
            depth,
            declaration: format!("let mut {name} = {initial};"),
            step,
            last,
            after,
        }
    }
}

impl Scan {
    /// The whole update. Each loop has a label, numbered from the outermost.
    pub fn around(&self, headers: &[String], body: &str) -> String {
        let mut text = format!("{} {body} {}", self.step, self.last);
        for (depth, header) in headers.iter().enumerate().rev() {
            text = format!("'l{depth}: {header} {{ {text} }}");
            if depth == self.depth {
                text = format!("{} {text} {}", self.declaration, self.after);
            }
        }
        text
    }
}

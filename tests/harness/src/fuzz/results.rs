//! Random lists and values, made from the points of one stage.

use super::algorithm::Algorithm;
use super::model::Element;
use halide_core::ir::Scalar;

/// One result of a pipeline.
pub(super) struct Returned {
    pub ty: String,
    pub value: String,
}

impl Algorithm<'_> {
    /// A list or a value that reads the stage.
    pub fn result(&mut self, stage: usize) -> Returned {
        let (items, scalar) = self.items(stage);
        let returned = |ty: &str, tail: &str| Returned {
            ty: ty.to_owned(),
            value: format!("{items}.{tail}"),
        };
        let item = format!("({scalar}, [i32; 2])");
        let test = self.test(scalar);
        let end = self.dice.pick(&["min", "max"]);
        match self.dice.below(16) {
            0..=2 => returned("Vec<[i32; 2]>", "map(|(_, place)| place).collect()"),
            3 | 4 => returned(&format!("Vec<{scalar}>"), "map(|(v, _)| v).collect()"),
            5 => returned(&format!("Vec<{item}>"), "collect()"),
            6..=8 => {
                let counting = self.dice.pick(&[
                    "take(n as usize * 3)",
                    "skip(n as usize)",
                    "step_by(3)",
                    "take_while(|&(v, _)| TEST)",
                    "skip_while(|&(v, _)| TEST)",
                ]);
                let counting = counting.replace("TEST", &test);
                let tail = format!("{counting}.map(|(v, _)| v).enumerate().collect()");
                returned(&format!("Vec<(usize, {scalar})>"), &tail)
            }
            9 => returned("usize", "count()"),
            10 => returned("bool", &format!("any(|(v, _)| {test})")),
            11 => returned(&scalar.to_string(), "map(|(v, _)| v).sum()"),
            12 | 13 => {
                let tail = format!("map(|(v, _)| v).reduce({scalar}::{end})");
                returned(&format!("Option<{scalar}>"), &tail)
            }
            // `total_cmp` would tell NaNs apart, whose bits are not defined.
            _ if scalar.is_float() => {
                let better = self.dice.pick(&["<", "<=", ">", ">="]);
                let tail =
                    format!("fold((1.0, [0, 0]), |a, b| if b.0 {better} a.0 {{ b }} else {{ a }})");
                returned(&item, &tail)
            }
            _ => returned(
                &format!("Option<{item}>"),
                &format!("{end}_by_key(|&(v, _)| v / 4)"),
            ),
        }
    }

    /// An iterator over pairs of a value of the stage and a place, and the type of those values.
    fn items(&mut self, stage: usize) -> (String, Scalar) {
        let node = self.nodes[stage].clone();
        let (scalar, part) = match node.element {
            Element::Scalar(scalar) => (scalar, ""),
            Element::Array(scalar, _) => (scalar, "[1]"),
            Element::Pair(scalar, _) => (scalar, ".0"),
        };
        let is_nested = self.dice.chance(75);
        let y = if is_nested { "y" } else { "n" };
        let point = ["x", y, "1"][..node.dims.len()].join(", ");
        let row = self.range(if is_nested {
            &["y..n * 9", "-3..y", "y - 1..y + 2"]
        } else {
            &[]
        });
        let mut items = format!(
            "{row}.map(move |x| ({}({point}){part}, [x, {y}]))",
            node.name
        );
        if self.dice.chance(60) {
            items += &format!(".filter(move |&(v, _)| {})", self.test(scalar));
        }
        let extra = format!(".chain(flag.then_some((n as {scalar}, [7, 7])))");
        if self.dice.chance(10) {
            items += &extra;
        }
        if is_nested {
            items = format!("{}.flat_map(|y| {items})", self.range(&[]));
        }
        for (chance, adapter) in [(10, &*extra), (15, ".rev()")] {
            if self.dice.chance(chance) {
                items += adapter;
            }
        }
        (items, scalar)
    }

    /// Some span more than one word of a list's masks.
    fn range(&mut self, others: &[&str]) -> String {
        let range = match self.dice.below(8) {
            0 | 1 if !others.is_empty() => self.dice.pick(others).to_owned(),
            0..=2 => "-3..n * 8".to_owned(),
            3 => "0..n".to_owned(),
            _ => format!("{}..{}", self.dice.int(-4..=1), self.limit(0)),
        };
        let adapter = self.dice.pick(&["", "", "", "", ".rev()", ".step_by(2)"]);
        format!("({range}){adapter}")
    }

    /// A condition on `v`.
    fn test(&mut self, scalar: Scalar) -> String {
        let comparison = self.dice.pick(&["<", ">", "!="]);
        match self.dice.chance(50) && scalar.is_integer() {
            true => format!("v % 3 {comparison} 1"),
            false => format!("v {comparison} {}", self.literal(scalar)),
        }
    }
}

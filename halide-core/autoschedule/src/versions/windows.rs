//! The versions for small kernels whose size is an argument. With a constant size their loops are
//! unrolled, so neighbouring rows share loads and the weights stay in registers.

use super::{Version, Worth};
use crate::model::Model;
use crate::model::guesses::Guesses;
use crate::model::sizes::{buffers, estimate_of};
use crate::model::work::Window;
use halide_analysis::simplify::simplify;
use halide_ir::{Expr, Var};

/// The usual lengths of a kernel, and of the boxes that shrink an image.
const KERNELS: [i64; 2] = [3, 5];
const STRIDES: [i64; 2] = [2, 4];
/// A longer window gains little from being unrolled.
const LONGEST: i64 = 7;

pub fn versions(model: &Model, likeliest: &Guesses) -> Vec<Version> {
    let of_images = model
        .works
        .iter()
        .filter(|it| it.long_domains().count() > 1);
    let mut windows = Vec::from_iter(of_images.flat_map(|it| &it.windows));
    windows.retain(|it| it.length.vars().len() == 1);
    let mut versions = Vec::<Version>::new();
    for choice in 0..KERNELS.len() {
        let mut known = Vec::<(Var, Expr)>::new();
        for window in &windows {
            let var = window.length.vars()[0];
            if known.iter().all(|it| it.0 != var) {
                known.extend(value_for(model, window, var, choice).map(|it| (var, it)));
            }
        }
        let condition = Expr::all(known.iter().map(|it| it.0.expr().equals(it.1)));
        if known.is_empty() || versions.iter().any(|it| it.condition == condition) {
            continue;
        }
        let labels = known.iter().map(|it| label(model, it.0, it.1));
        versions.push(Version {
            condition,
            label: Vec::from_iter(labels).join(" and "),
            guesses: likeliest.knowing(&model.plan.pipeline, known),
            worth: Worth::Always,
        });
    }
    versions
}

/// The value that gives a window the length that the user expects, or else one of the usual ones.
fn value_for(model: &Model, window: &Window, var: Var, choice: usize) -> Option<Expr> {
    let pipeline = &model.plan.pipeline;
    let scalar = pipeline.scalars.iter().find(|it| it.vars.contains(&var));
    let mut estimated = buffers(pipeline).filter(|it| estimate_of(&model.plan, it.0).is_some());
    let is_given = scalar.is_some_and(|it| it.default.is_some())
        || estimated.any(|(_, buffer)| buffer.dims.iter().any(|dim| dim.extent == var));
    let length = match (is_given, window.is_stride) {
        (true, _) => model.sizes.number(window.length)? as i64,
        (false, true) => STRIDES[choice],
        (false, false) => KERNELS[choice],
    };
    let [least, most] = [scalar.and_then(|it| it.min), scalar.and_then(|it| it.max)]
        .map(|end| end.and_then(Expr::as_i64));
    let values = least.unwrap_or(0).max(0)..=most.unwrap_or(LONGEST).min(LONGEST);
    let mut values = values.filter(|_| length <= LONGEST && var.ty().scalar.is_integer());
    values.find_map(|value| {
        let value = Expr::int(var.ty(), value.into());
        let own = simplify(window.length.substitute_all(&[(var, value)]));
        (own.as_i64() == Some(length)).then_some(value)
    })
}

fn label(model: &Model, var: Var, value: Expr) -> String {
    let side = buffers(&model.plan.pipeline).find_map(|(_, buffer)| {
        let dim = buffer.dims.iter().position(|it| it.extent == var)?;
        Some(format!("dimension {dim} of `{}`", buffer.name))
    });
    let subject = side.unwrap_or_else(|| format!("`{}`", var.name()));
    format!("{subject} is {}", value.as_i64().unwrap_or_default())
}

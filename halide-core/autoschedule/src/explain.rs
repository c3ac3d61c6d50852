//! What a schedule was made for, and what it is predicted to cost.

use crate::model::guesses::Guesses;
use crate::model::sizes::{buffers, estimate_of};
use crate::search::{Candidate, Space};
use crate::state::Place;

pub fn lines(space: &Space, candidate: &Candidate, guesses: &Guesses) -> Vec<String> {
    let (model, mut lines) = (&space.model, Vec::new());
    let pipeline = &model.plan.pipeline;
    for (source, buffer) in buffers(pipeline).filter(|it| !it.1.dims.is_empty()) {
        let extents =
            Vec::from_iter(guesses.extents[&source].iter().map(i64::to_string)).join(" × ");
        let how = if estimate_of(&model.plan, source).is_some() {
            "estimated"
        } else {
            "assumed"
        };
        lines.push(format!("{how}: `{}` is {extents}", buffer.name));
    }
    for (scalar, values) in pipeline.scalars.iter().zip(&guesses.scalars) {
        // Other types decide no size.
        if let ([value], true) = (&values[..], scalar.variants.is_empty())
            && let Some(value) = value.as_i64().filter(|_| value.scalar().is_integer())
        {
            let how = if scalar.default.is_some() {
                "default"
            } else {
                "assumed"
            };
            lines.push(format!("{how}: `{}` is {value}", scalar.name));
        }
    }
    let total = candidate.total.time;
    lines.push(match model.machine.is_gpu {
        true => format!("predicted: {:.3} ms", total / 1e6),
        false => format!(
            "predicted: {:.3} ms on {} threads",
            total / 1e6,
            model.machine.threads
        ),
    });
    let times = space.times(candidate);
    for &node in model
        .order
        .iter()
        .rev()
        .filter(|&&it| candidate.state.places[it] != Place::Inline)
    {
        let own = times.iter().filter(|it| model.works[it.0].node == node);
        let share = own.map(|it| it.1).sum::<f64>() / total.max(f64::MIN_POSITIVE);
        lines.push(format!("{:>5.0}% {}", 100.0 * share, model.name(node)));
    }
    lines
}

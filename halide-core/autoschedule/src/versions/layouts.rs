//! The versions for images that lie another way in memory: by columns, or with their channels interleaved where
//! planes were expected, or the reverse. The runtime can copy any layout into the expected one, but that takes
//! several times as long as a light pipeline does.
//!
//! Each is a schedule of the pipeline with its dimensions [turned](turning) into the order of that memory. Lowering adds
//! the test of the strides.

use super::{Version, Worth};
use crate::model::Model;
use crate::model::guesses::Guesses;
use crate::model::sizes::{FEW, buffers, point_bytes};
use halide_analysis::alike;
use halide_ir::{Expr, Source};
use halide_schedule::turning::{self, Orders};

/// A dimension that is longer than this is a side of an image.
const LONG: i64 = 512;
/// A pipeline of more stages is slow to compile again, and seldom light.
const MOST_STAGES: usize = 40;
/// The nanoseconds that one thread takes to rearrange a byte, on the machine that the prices are for.
const COPIED_BYTE: f64 = 0.3;
/// A version must be predicted to take at most this share of the time with the copies.
const WORTHWHILE: f64 = 0.5;

/// A buffer that has two sides, and perhaps a few channels.
struct Image {
    source: Source,
    rank: usize,
    sides: [usize; 2],
    /// The first dimension or the last, and its extent.
    channels: Option<(usize, i64)>,
}

/// `time` is that of the likeliest plan.
pub fn versions(model: &Model, likeliest: &Guesses, time: f64) -> Vec<Version> {
    let pipeline = &model.plan.pipeline;
    if pipeline.stages.len() > MOST_STAGES || !turning::can_turn(pipeline) {
        return Vec::new();
    }
    let images = buffers(pipeline).filter_map(|it| image(it.0, &likeliest.extents[&it.0]));
    let images = Vec::from_iter(images);
    // The runtime renames these itself, for nothing.
    let free = alike::leading_dimensions(pipeline, &|_, _| true).map_or(0, |it| it.0);
    let version = |orders: Orders, condition: Expr, label: &str| {
        let moves = |order: &Vec<usize>| (free..order.len()).any(|dim| order[dim] != dim);
        let turned = images.iter().filter(|it| orders.contains_key(&it.source));
        let bytes =
            turned.map(|it| model.sizes.points(it.source) * point_bytes(pipeline, it.source));
        let copying = bytes.sum::<f64>() * COPIED_BYTE / model.machine.threads;
        let share = WORTHWHILE * (time + copying) / time;
        (share > 1.0 && orders.values().any(moves)).then(|| Version {
            // Any call that needs checks is left to the other plans, which have the code for it.
            condition: Expr::all(pipeline.clearance.map(|it| it.var.expr())).and(condition),
            label: label.to_owned(),
            guesses: likeliest.turned(orders),
            worth: Worth::IfQuicker(share),
        })
    };

    let exchange = |it: &Image| (it.source, turning::exchanging(it.rank, it.sides));
    let mut by_columns = Orders::from_iter(images.iter().map(exchange));
    turning::pass_on(pipeline, &mut by_columns);
    for output in &pipeline.outputs {
        let own = by_columns.get(&Source::Stage(output.stage)).cloned();
        if let Some(input) = output.in_place_of.map(Source::Input) {
            by_columns.remove(&input);
            by_columns.extend(own.map(|order| (input, order)));
        }
    }
    let by_columns = version(
        by_columns,
        Expr::bool(true),
        "the images are stored by columns",
    );

    let (mut orders, mut counts) = (Orders::default(), Vec::new());
    let is_in_place = pipeline.outputs.iter().any(|it| it.in_place_of.is_some());
    for (source, buffer) in buffers(pipeline).filter(|_| !is_in_place) {
        match images
            .iter()
            .find(|it| it.source == source)
            .and_then(|it| it.channels)
        {
            Some((0, _)) => _ = orders.insert(source, vec![1, 2, 0]),
            Some((dim, count)) => {
                orders.insert(source, vec![2, 0, 1]);
                for own in [buffer.dims[dim], buffer.part[dim]] {
                    counts.extend([own.min.expr().equals(0), own.extent.expr().equals(count)]);
                }
            }
            None => {}
        }
    }
    let label = match counts.is_empty() {
        true => "the channels are in planes",
        false => "the channels are interleaved",
    };
    let other_channels = version(orders, Expr::all(counts), label);
    by_columns.into_iter().chain(other_channels).collect()
}

fn image(source: Source, extents: &[i64]) -> Option<Image> {
    let (sides, channels) = match *extents {
        [_, _] => ([0, 1], None),
        [count @ 2..=FEW, _, _] => ([1, 2], Some((0, count))),
        [_, _, count @ 2..=FEW] => ([0, 1], Some((2, count))),
        _ => return None,
    };
    sides
        .iter()
        .all(|&dim| extents[dim] > LONG)
        .then_some(Image {
            source,
            rank: extents.len(),
            sides,
            channels,
        })
}

//! The versions for tiny images and for huge ones. Tasks, tiles and partial results that suit a photograph
//! can be larger than an icon, and stores past the cache pay only for an image that is far larger than it.

use super::{Version, WORTHWHILE, Worth, bytes_of, number};
use crate::model::Model;
use crate::model::guesses::Guesses;
use crate::model::sizes::buffers;

/// A dimension that is longer than this is a side of an image, or the length of a signal.
const LONG: i64 = 512;
/// A tiny call has this share of the likeliest one's points, and its version serves a few times as many.
const TINY: f64 = 1.0 / 400.0;
const TINY_UP_TO: f64 = 4.0;
/// A huge call's buffers fill the shared cache so many times, and its version serves those that fill it so often.
const HUGE: f64 = 12.0;
const HUGE_FROM: f64 = 3.0;
/// A short call has little to lose, so its version must gain more than others.
const WORTHWHILE_IF_TINY: f64 = 0.6;

pub fn versions(model: &Model, likeliest: &Guesses) -> Vec<Version> {
    let pipeline = &model.plan.pipeline;
    let long = |extents: &Vec<i64>| extents.iter().filter(|&&it| it > LONG).count();
    let sides = likeliest.extents.values().map(long).max().unwrap_or(0);
    let bytes = buffers(pipeline).map(|(source, buffer)| {
        bytes_of(
            pipeline,
            source,
            buffer.part.iter().map(|it| it.extent.expr()),
        )
    });
    let Some(bytes) = bytes.reduce(|all, it| all + it).filter(|_| sides > 0) else {
        return Vec::new();
    };
    let scaled = |share: f64| {
        let (mut guesses, factor) = (likeliest.clone(), share.powf(1.0 / sides as f64));
        for extent in guesses
            .extents
            .values_mut()
            .flatten()
            .filter(|it| **it > LONG)
        {
            *extent = (*extent as f64 * factor).ceil() as i64;
        }
        guesses.are_certain = true;
        guesses
    };
    let cache = f64::from(model.machine.description.caches.shared_bytes);
    let (most, least) = (TINY_UP_TO * TINY * model.argument_bytes, HUGE_FROM * cache);
    let huge = Version {
        condition: bytes.ge(number(least)),
        label: format!("the buffers have {:.0} MB or more", least / 1e6),
        guesses: scaled((HUGE * cache / model.argument_bytes).max(1.0)),
        worth: Worth::IfQuicker(WORTHWHILE),
    };
    let tiny = Version {
        condition: bytes.le(number(most)),
        label: format!("the buffers have at most {:.0} KB", most / 1e3),
        guesses: scaled(TINY),
        worth: Worth::IfAdapted(WORTHWHILE_IF_TINY),
    };
    vec![huge, tiny]
}

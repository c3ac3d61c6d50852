//! The autoscheduler on six further pipelines, beside three rivals.

use crate::arguments::Arguments;
use crate::peer::Peer;
use crate::sections::check;
use crate::table::{Table, figure, ratio};
use crate::timing::race;
use crate::workloads::{Call, call, pass};
use anyhow::{Context, Result};
use halide_examples::unseen::*;
use std::cell::RefCell;

/// A name, with the automatic schedule, the one by hand and the tuner's.
macro_rules! schedules {
    ($name:ident($($argument:tt)*)) => {
        (stringify!($name), [
            call!($name::$name, $($argument)*),
            call!($name::$name::hand, $($argument)*),
            call!($name::$name::tuned, $($argument)*),
        ])
    };
}

const PIPELINES: [(&str, [Call; 3]); 6] = [
    schedules!(box_filter(0 buffer)),
    schedules!(median(0 buffer)),
    schedules!(separable_layer(0 buffer, 1 buffer, 2 buffer)),
    schedules!(softmax(0 buffer)),
    schedules!(stereo(0 buffer, 1 buffer)),
    schedules!(warp(0 buffer, 1 scalar, 2 scalar)),
];

pub fn measure(peer: &Peer, conditions: &str) -> Result<Table> {
    let heading = [
        "pipeline",
        "automatic ms",
        "hand ms",
        "tuned ms",
        "Adams2019 ms",
        "fastest / automatic",
    ];
    let mut table = Table::new(&format!("Unseen pipelines: {conditions}"), &heading);
    let mut product = 1.0;
    for (name, schedules) in PIPELINES {
        eprintln!("timing {name}");
        let seconds = time(peer, name, schedules).context(name)?;
        let share = seconds[1..].iter().copied().fold(f64::INFINITY, f64::min) / seconds[0];
        product *= share;
        let times = seconds.map(|seconds| figure(seconds * 1e3));
        table.push(name, times.into_iter().chain([ratio(share)]));
    }
    let mean = ratio(product.powf(1.0 / PIPELINES.len() as f64));
    table.push(
        "geometric mean",
        vec![String::new(); 4].into_iter().chain([mean]),
    );
    Ok(table)
}

/// The seconds of our three schedules and of the peer's, whose outputs must agree.
fn time(peer: &Peer, name: &str, schedules: [Call; 3]) -> Result<[f64; 4]> {
    let description = peer.description(name)?;
    let mut arguments = Arguments::new(&description.arguments)?;
    let theirs = peer.bind_automatic(name, &mut arguments)?.pop();
    let (_, theirs) = theirs.context("Adams2019 found no schedule")?;
    let run = |schedule: Call, it: &mut Arguments| schedule(&it.inputs, &mut it.output);
    for schedule in schedules {
        check(
            &mut arguments,
            |it| run(schedule, it),
            &theirs,
            description.tolerance,
        )?;
    }
    let arguments = &RefCell::new(arguments);
    let [mut automatic, mut hand, mut tuned] =
        schedules.map(|schedule| move || run(schedule, &mut arguments.borrow_mut()));
    // SAFETY: The arguments are alive, and the sides take turns.
    let mut theirs = || unsafe { theirs.run() };
    race([&mut automatic, &mut hand, &mut tuned, &mut theirs])
}

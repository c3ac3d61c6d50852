//! The options that change a made-up call.

use crate::package::{self, option};
use crate::sample::Sample;
use clap::{Arg, ArgAction, ArgMatches};
use halide_build_support::cargo::Result;
use halide_core::ir::Pipeline;

pub fn options() -> [Arg; 3] {
    [
        option(
            "size",
            "[BUFFER=]WxH…",
            "The extents of a buffer, or of each `Out`, or else of each input [default: the estimates]",
        ),
        option(
            "image",
            "[INPUT=]FILE",
            "A PNG or JPEG for an input, or for the first [default: noise]",
        ),
        option(
            "arg",
            "NAME=VALUE[,…]",
            "A scalar argument, a field such as settings.gain, or an enum by its variant [default: its #[default], or a typical value]",
        ),
    ]
    .map(|option| option.action(ArgAction::Append))
}

/// A typical call, as the command line changes it.
pub fn changed(pipeline: &Pipeline, typical: &Sample, options: &ArgMatches) -> Result<Sample> {
    let mut sample = typical.clone();
    for text in package::values(options, "arg") {
        sample.set_scalar(pipeline, text)?;
    }
    for text in package::values(options, "image") {
        sample.set_image(pipeline, text)?;
    }
    for text in package::values(options, "size") {
        sample.set_size(pipeline, text)?;
    }
    sample.follow(typical);
    sample.fit(pipeline)?;
    Ok(sample)
}

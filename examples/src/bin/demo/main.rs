//! Runs a pipeline of the gallery on a photograph.

mod filters;
mod picture;
mod plain;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use filters::{FILTERS, Stopwatch};
use picture::Picture;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// Applies a filter to a photograph, and writes the result as a PNG under `target/`.
#[derive(Parser)]
struct Options {
    /// A PNG or a JPEG [default: a cup of coffee]
    image: Option<PathBuf>,
    /// The filter to apply
    #[arg(long, value_name = "NAME", default_value = "unsharp")]
    filter: String,
    /// Name the filters
    #[arg(long)]
    list: bool,
}

fn main() -> ExitCode {
    match run(Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let message = format!("{error:#}");
            eprintln!("error: {}", message.trim().replace('\n', " "));
            ExitCode::FAILURE
        }
    }
}

fn run(options: Options) -> Result<()> {
    let mut out = io::stdout();
    if options.list {
        for filter in FILTERS {
            writeln!(out, "{:16} {}", filter.name, filter.summary)?;
        }
        return Ok(());
    }
    let name = options.filter;
    let filter = FILTERS.iter().find(|filter| filter.name == name);
    let filter = filter.ok_or_else(|| anyhow!("there is no filter `{name}`; try --list"))?;
    let picture = match &options.image {
        Some(path) => Picture::open(path).with_context(|| format!("cannot read {path:?}"))?,
        None => Picture::coffee()?,
    };

    let mut stopwatch = Stopwatch::default();
    let result = (filter.apply)(&picture.rgb, &mut stopwatch)?;
    let (width, height) = (picture.rgb.width(), picture.rgb.height());
    let ours = stopwatch.milliseconds();
    writeln!(out, "{name} on {width}x{height} pixels")?;
    writeln!(out, "  pipeline    {ours:8.2} ms")?;
    if let Some(plain_rust) = filter.plain_rust {
        let mut stopwatch = Stopwatch::default();
        let expected = plain_rust(&picture.rgb, &mut stopwatch)?;
        let mut pairs = result.iter().zip(expected.iter());
        let agree = pairs.all(|(ours, plain)| (ours - plain).abs() < 1e-3);
        ensure!(agree, "the pipeline and the plain loop disagree");
        let plain = stopwatch.milliseconds();
        let ratio = plain / ours;
        writeln!(out, "  plain Rust  {plain:8.2} ms  ({ratio:.1}x as long)")?;
    }

    let file = format!("{}-{name}.png", picture.name);
    let path = halide_examples::target_directory().join(file);
    let written = picture.save_changed(&result, &path);
    written.with_context(|| format!("cannot write {path:?}"))?;
    Ok(writeln!(out, "wrote {}", path.display())?)
}

//! Times the gallery beside Halide 21. `docs/performance.md` describes the method.

mod arguments;
mod automatic;
mod chart;
mod compile_time;
#[cfg(feature = "control")]
mod control;
#[cfg(feature = "crates")]
mod crates;
mod cuda;
mod gpu;
mod kernel;
#[cfg(feature = "layouts")]
mod layouts;
mod limits;
mod peer;
mod peer_build;
mod plain;
mod process;
#[cfg(feature = "control")]
mod rivals;
mod sections;
#[cfg(feature = "control")]
mod styles;
mod table;
mod timing;
#[cfg(feature = "unseen")]
mod unseen;
mod workloads;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use halide_rt::runtime::{self, CpuLevel};
use peer::Peer;
use sections::{Bench, Row};
use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs};
use table::Table;
use workloads::Schedule;

/// Times the gallery beside Halide 21, on the same inputs and threads.
#[derive(Parser)]
struct Options {
    /// The workloads to run [default: all twelve]
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<String>,
    /// Print only an array of objects with `workload`, `ours_ms` and `halide_ms`
    #[arg(long, conflicts_with_all = ["Sections", "markdown", "report"])]
    json: bool,
    /// Print the tables as Markdown
    #[arg(long)]
    markdown: bool,
    /// Draw the comparison as an SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Take every measure, print Markdown, and draw the chart in docs
    #[arg(long)]
    report: bool,
    /// Time the GPU schedules, beside the peer's CUDA build
    #[arg(long, conflicts_with_all = [
        "cpu", "peer_target", "avx2", "strict_math", "odd", "tenfold", "scratch", "small", "crates", "kernel", "compile_time"
    ])]
    gpu: bool,
    /// Time the automatic schedules, beside the best of Halide's autoschedulers (the first run takes a quarter of an hour)
    #[arg(long, conflicts_with_all = ["Sections", "report"])]
    auto: bool,
    /// Time ours with no schedule and no estimates, beside Halide's schedules by hand (with --gpu, ours has estimates)
    #[arg(long, conflicts_with_all = ["Sections", "report", "auto", "unseen"])]
    no_schedule: bool,
    /// Print only the times of ours and of this autoscheduler
    #[arg(long, hide = true, requires = "auto")]
    rival: Option<String>,
    /// Time the autoscheduler on six further pipelines
    #[arg(long, conflicts_with_all = ["Sections", "Travel", "report", "json", "chart", "gpu", "auto", "workloads"])]
    unseen: bool,
    /// The threads of each side [default: one for each core, or HALIDE_THREADS]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
    /// Limit both sides to a CPU level; v3 is AVX2
    #[arg(long, value_name = "LEVEL", value_parser = CpuLevel::ALL.map(CpuLevel::name))]
    cpu: Option<String>,
    #[command(
        flatten,
        next_help_heading = "Other measures, in place of the comparison"
    )]
    sections: Sections,
    #[command(flatten, next_help_heading = "Another machine")]
    travel: Travel,
}

#[derive(clap::Args)]
struct Sections {
    /// The comparison with both sides limited to AVX2
    #[arg(long)]
    avx2: bool,
    /// The comparison with our float workloads compiled without `fast_math`
    #[arg(long)]
    strict_math: bool,
    /// Our time for each pixel when the width and height are odd
    #[arg(long)]
    odd: bool,
    /// Our time for ten times the pixels, from a size that is past the cache
    #[arg(long)]
    tenfold: bool,
    /// The peak scratch memory of each side
    #[arg(long)]
    scratch: bool,
    /// A serial 16x16 blur, and its heap allocations
    #[arg(long)]
    small: bool,
    /// Our resize and Gaussian blur beside `fast_image_resize` and `libblur`
    #[arg(long)]
    crates: bool,
    /// A colour-matrix kernel beside the same function in a rayon loop, compiled for this processor
    #[arg(long)]
    kernel: bool,
    /// Programs with loops, state and lists, with no schedules, beside rayon loops compiled for this processor
    #[arg(long, conflicts_with_all = ["gpu", "auto", "unseen"])]
    control: bool,
    /// Transposed, flipped, interleaved and narrow buffers beside dense ones
    #[arg(long, conflicts_with_all = ["gpu", "auto", "unseen", "control"])]
    layouts: bool,
    /// The distance from this machine's memory bandwidth, and from its peak arithmetic or cuBLAS
    #[arg(long)]
    limits: bool,
    /// The host's time for a call of a GPU schedule
    #[arg(long, requires = "gpu")]
    launches: bool,
    /// The time of a cold build, of compiling the twelve, and of rebuilds
    #[arg(long)]
    compile_time: bool,
}

#[derive(clap::Args)]
struct Travel {
    /// Put this program and a peer for --threads in DIR, to run there as `DIR/bench --peer DIR`
    #[arg(long, value_name = "DIR", conflicts_with = "peer")]
    pack: Option<PathBuf>,
    /// The Halide target of the packed peer, such as x86-64-linux-avx512_sapphirerapids
    #[arg(long, value_name = "TARGET", requires = "pack")]
    peer_target: Option<String>,
    /// Use the peer that is built in DIR, which needs no Python and no network
    #[arg(long, value_name = "DIR")]
    peer: Option<PathBuf>,
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<()> {
    let features = [
        (
            "control",
            options.sections.control,
            cfg!(feature = "control"),
        ),
        (
            "layouts",
            options.sections.layouts,
            cfg!(feature = "layouts"),
        ),
        ("cuda", options.gpu, cfg!(feature = "cuda")),
        (
            "auto",
            options.auto || options.no_schedule,
            cfg!(feature = "auto"),
        ),
        ("unseen", options.unseen, cfg!(feature = "unseen")),
    ];
    let needed = features.iter().filter(|(_, is_needed, _)| *is_needed);
    if needed.clone().any(|(.., is_built)| !is_built) {
        let features = Vec::from_iter(needed.map(|(name, ..)| *name)).join(",");
        return process::hand_over(
            process::bench_with_feature(&features).args(env::args_os().skip(1)),
        );
    }
    limit_both_sides(options)?;
    #[cfg(feature = "control")]
    if options.sections.control {
        let table = control::measure(
            &format!("Beside rayon: {}", conditions(options)?),
            &options.workloads,
        )?;
        println!("{}", table.render(options.markdown));
        if options.workloads.is_empty() {
            let table = styles::measure(&format!("Two styles: {}", conditions(options)?))?;
            println!("{}", table.render(options.markdown));
        }
        return Ok(());
    }
    #[cfg(feature = "layouts")]
    if options.sections.layouts {
        let title = format!(
            "Each layout's time over the dense one's: {}",
            conditions(options)?
        );
        let table = layouts::measure(&title, &options.workloads)?;
        println!("{}", table.render(options.markdown));
        return Ok(());
    }
    let workloads = workloads::select(&options.workloads)?;
    #[cfg(feature = "unseen")]
    if options.unseen {
        let peer = Peer::load(&peer_build::for_host(None, Some("--unseen"))?)?;
        let table = unseen::measure(&peer, &conditions(options)?)?;
        println!("{}", table.render(options.markdown));
        return Ok(());
    }
    let flag = options.auto.then_some("--auto");
    let directory = match &options.travel.peer {
        Some(directory) => directory.clone(),
        None if options.gpu => peer_build::for_cuda(flag)?,
        None => peer_build::for_host(options.travel.peer_target.as_deref(), flag)?,
    };
    if let Some(destination) = &options.travel.pack {
        let flags = [
            options.gpu.then_some("--gpu "),
            options.auto.then_some("--auto "),
            options.no_schedule.then_some("--no-schedule "),
        ];
        return peer_build::pack(
            &directory,
            destination,
            &String::from_iter(flags.into_iter().flatten()),
        );
    }
    let peer = Peer::load(&directory)?;
    let (wanted, built) = (if options.gpu { "cuda" } else { "host" }, peer.device());
    ensure!(
        wanted == built,
        "the peer is built for {built}, not {wanted}"
    );
    let conditions = conditions(options)?;
    let bench = Bench { peer, workloads };
    if let Some(rival) = &options.rival {
        println!("{}", serde_json::json!(automatic::time(&bench, rival)?));
        return Ok(());
    }
    let markdown = options.markdown || options.report;
    let print = |table: Table| println!("{}", table.render(markdown));

    let asked = &options.sections;
    let has_avx512 = runtime::cpu_level() > CpuLevel::X86V3;
    type Section = fn(&Bench) -> Result<Table>;
    let on_gpu: [(bool, bool, Section); _] = [
        (asked.launches, true, gpu::launches),
        (asked.limits, true, gpu::limits),
    ];
    let on_cpu: [(bool, bool, Section); _] = [
        (asked.avx2, has_avx512, sections::avx2),
        (asked.strict_math, true, sections::strict_math),
        (asked.odd, true, sections::odd),
        (asked.tenfold, true, sections::tenfold),
        (asked.scratch, true, sections::scratch),
        (asked.small, true, sections::small),
        (asked.kernel, true, kernel::measure),
        (asked.limits, true, limits::measure),
        (asked.compile_time, true, |_| compile_time::measure()),
    ];
    let (sections, report_chart) = match options.gpu {
        true => (&on_gpu[..], "docs/performance-gpu.svg"),
        false => (&on_cpu[..], "docs/performance.svg"),
    };
    let report_chart = halide_examples::checkout().join(report_chart);
    let chart = options.chart.clone();
    let chart = chart.or(options.report.then_some(report_chart));
    let is_any_asked = asked.crates || sections.iter().any(|(is_asked, ..)| *is_asked);
    if chart.is_some() || !is_any_asked {
        let rows = match (options.gpu, options.auto) {
            (true, true) => gpu::compare_automatic(&bench)?,
            (true, false) if options.no_schedule => gpu::compare(&bench, Schedule::Estimated)?,
            (true, false) => gpu::compare(&bench, Schedule::ByHand)?,
            (false, true) => automatic::compare(&bench, &directory)?,
            (false, false) if options.no_schedule => bench.compare(Schedule::Unaided)?,
            (false, false) => bench.compare(Schedule::ByHand)?,
        };
        ensure!(
            !rows.is_empty(),
            "the peer has no automatic schedule of these workloads"
        );
        if let Some(path) = chart {
            let svg = chart::draw(&rows, &conditions);
            fs::write(&path, svg).with_context(|| format!("cannot write {path:?}"))?;
        }
        if options.json {
            println!("{}", serde_json::to_string_pretty(&rows)?);
        } else {
            let mut table = Row::table(&format!("Beside Halide: {conditions}"), &rows);
            if options.gpu && options.auto {
                gpu::add_fair_mean(&mut table, rows);
            }
            print(table);
        }
    }
    for &(is_asked, is_reported, section) in sections {
        if is_asked || (options.report && is_reported) {
            print(section(&bench)?);
        }
    }
    if asked.crates || (options.report && !options.gpu) {
        #[cfg(feature = "crates")]
        print(crates::measure()?);
        #[cfg(not(feature = "crates"))]
        {
            let mut rebuilt = process::bench_with_feature("crates");
            rebuilt
                .arg("--crates")
                .args(markdown.then_some("--markdown"));
            print!("{}", String::from_utf8(process::output(&mut rebuilt)?)?);
        }
    }
    Ok(())
}

/// Sets the variables that our runtime, the peer's build and child processes all follow.
fn limit_both_sides(options: &Options) -> Result<()> {
    let threads = options.threads.map(|threads| threads.to_string());
    let variables = [
        ("HALIDE_CPU", &options.cpu),
        ("HALIDE_THREADS", &threads),
        ("RAYON_NUM_THREADS", &threads),
        // Under its default cap, the peer's kernels spill.
        ("HL_CUDA_JIT_MAX_REGISTERS", &Some("255".to_owned())),
    ];
    for (name, value) in variables {
        if let Some(value) = value {
            // SAFETY: No other thread has started yet.
            unsafe { env::set_var(name, value) };
        }
    }
    let level = runtime::cpu_level().name();
    let wanted = options.cpu.as_deref().unwrap_or(level);
    ensure!(wanted == level, "this processor is only {level}");
    Ok(())
}

fn conditions(options: &Options) -> Result<String> {
    if options.gpu {
        return Ok(halide_rt::Device::current()?.info().to_string());
    }
    let instructions = match runtime::cpu_level() {
        CpuLevel::Baseline => "baseline instructions",
        CpuLevel::ArmNeon | CpuLevel::ArmDot => "NEON",
        CpuLevel::X86V3 => "AVX2",
        CpuLevel::X86V4 => "AVX-512",
    };
    let (processor, threads) = (peer_build::cpu_info("model name"), runtime::thread_count());
    let plural = if threads == 1 { "" } else { "s" };
    Ok(format!(
        "{processor}, {instructions}, {threads} thread{plural}"
    ))
}

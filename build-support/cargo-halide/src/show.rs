//! `cargo halide show`

use crate::package::{self, flag, option};
use crate::{measure, print, select};
use clap::{ArgGroup, ArgMatches, Command, value_parser};
use halide_build_support::cargo::Result;
use halide_build_support::cargo::jobs::Job;
use halide_build_support::cargo::survey::Survey;
use halide_core::ir::{Module, outline};
use halide_llvm::device::{Api, Devices};
use halide_llvm::{self as llvm, Output};

const CODE: [&str; 4] = ["llvm", "asm", "ptx", "opencl"];

pub fn command() -> Command {
    let size = option(
        "size",
        "WxH…",
        "The extents of the sample call that measures the stages [default: 64x64x3…]",
    );
    Command::new("show")
        .about("Shows a schedule's loop nest, and each stage's region, storage and recomputation")
        .after_help("It shows the best of the chosen CPU levels.")
        .arg(select::argument("With no schedule, all of them"))
        .arg(
            size.value_delimiter('x')
                .value_parser(value_parser!(i64).range(1..=i64::from(i32::MAX))),
        )
        .arg(option(
            "after",
            "PASS",
            "Show the program after a pass, or after `all`",
        ))
        .arg(flag(
            "passes",
            "List the passes, with the time that each took",
        ))
        .arg(flag("llvm", "Show LLVM's IR, once optimised"))
        .arg(flag("asm", "Show the assembly"))
        .arg(flag("ptx", "Show the kernels as PTX"))
        .arg(flag("opencl", "Show the kernels as OpenCL C"))
        .group(
            ArgGroup::new("view")
                .args(["size", "after", "passes"])
                .args(CODE),
        )
}

pub fn run(options: &ArgMatches) -> Result<()> {
    let survey = Survey::new(&package::settings(options)?)?;
    let functions = select::functions(&survey, package::values(options, "name")[0])?;
    for jobs in &functions {
        let is_code = CODE.into_iter().any(|name| options.get_flag(name));
        if functions.len() > 1 || !is_code {
            print(&format!("# {}\n\n", jobs[0].label()))?;
        }
        print(&(view(&survey, &jobs[0], options)? + "\n"))?;
    }
    Ok(())
}

fn view(survey: &Survey, job: &Job, options: &ArgMatches) -> Result<String> {
    let wanted = options.get_one::<String>("after");
    // The program after the first pass, whose loops are still the schedule's own.
    let mut first = None;
    let mut passes = Vec::new();
    let mut times = String::new();
    let mut texts = String::new();
    let lowered = job.lower(&mut |step| {
        first.get_or_insert_with(|| (step.function.clone(), step.pipeline.clone()));
        passes.push(step.pass);
        times += &format!("{:9.1} ms  {}\n", step.time.as_secs_f64() * 1e3, step.pass);
        if wanted.is_some_and(|pass| pass == "all" || pass.replace('-', " ") == step.pass) {
            texts += &format!("## After {}\n\n{}\n", step.pass, step.text());
        }
    });
    let function = lowered.map_err(|error| survey.describe(&error))?;
    if let Some(pass) = wanted {
        let unknown = || {
            format!(
                "there is no pass `{pass}`: the passes are {}",
                passes.join(", ")
            )
        };
        return Some(texts)
            .filter(|texts| !texts.is_empty())
            .ok_or_else(unknown);
    }
    if options.get_flag("passes") {
        return Ok(times);
    }
    for (name, api) in [("ptx", Api::Cuda), ("opencl", Api::OpenCl)] {
        if options.get_flag(name) && function.kernels.is_empty() {
            return Ok("// This schedule has no kernel.\n".to_owned());
        } else if options.get_flag(name) {
            return Devices::default()
                .source(api, &function)
                .map_err(|error| error.to_string());
        }
    }
    let outputs = [("llvm", Output::LlvmText), ("asm", Output::Assembly)];
    if let Some((_, output)) = outputs.into_iter().find(|(name, _)| options.get_flag(name)) {
        let module = Module::new(job.target.clone(), vec![function]);
        let bytes = llvm::compile(&module, output).map_err(|error| error.to_string())?;
        return Ok(String::from_utf8_lossy(&bytes).into_owned());
    }
    let (loops, scheduled) = first.ok_or("lowering ran no pass")?;
    let size: Vec<i64> = options
        .get_many("size")
        .into_iter()
        .flatten()
        .copied()
        .collect();
    let stages = measure::table(job, &loops, &scheduled, &size);
    let stages =
        stages.unwrap_or_else(|reason| format!("The stages were not measured: {reason}\n"));
    let remarks = function
        .remarks
        .iter()
        .map(|remark| format!("remark: {}\n", survey.describe(remark)));
    Ok(format!(
        "{}\n{stages}{}",
        outline(&loops),
        remarks.collect::<String>()
    ))
}

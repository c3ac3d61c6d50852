//! How far each workload is from what this machine can do at all.
//!
//! The limits are measured by plain Rust, so they owe nothing to the compiler under test.

use crate::sections::Bench;
use crate::table::{Table, figure, ratio};
use crate::timing::race;
use crate::workloads::Arithmetic;
use anyhow::Result;
use halide_rt::Buffer;
use halide_rt::runtime::{self, CpuLevel};
use rayon::prelude::*;
use std::hint::black_box;

pub fn measure(bench: &Bench) -> Result<Table> {
    let floats = peak(|level| kernels(level).0)?;
    let integers = peak(|level| kernels(level).1)?;
    let title = format!(
        "Distance from the machine's limits ({} G `f32` and {} G `u16` operations a second)",
        figure(floats / 1e9),
        figure(integers / 1e9),
    );
    let heading = [
        "workload",
        "ours ms",
        "copy GB/s",
        "limit",
        "limit ms",
        "ours / limit",
    ];
    let mut table = Table::new(&title, &heading);
    bench.each("finding the limit of", |workload| {
        let mut arguments = bench.arguments(workload)?;
        let (bytes, elements) = (arguments.bytes(), arguments.output.len() as f64);
        let from = Buffer::from_fn([bytes / 2], |_| 1u8);
        let mut to = from.clone();
        let mut copy = || {
            let piece = from.width().div_ceil(runtime::thread_count());
            let pieces = to.as_mut_slice().par_chunks_mut(piece);
            let pieces = pieces.zip(from.as_slice().par_chunks(piece));
            pieces.for_each(|(to, from)| to.copy_from_slice(from));
            Ok(())
        };
        let [ours, memory] = race([&mut || workload.run(&mut arguments), &mut copy])?;
        let (name, limit) = match workload.arithmetic {
            Some(Arithmetic::F32(each)) => ("arithmetic", elements * each / floats),
            Some(Arithmetic::U16(each)) => ("arithmetic", elements * each / integers),
            Some(Arithmetic::Product(depth)) => {
                ("arithmetic", elements * 2.0 * depth as f64 / floats)
            }
            None => ("memory", memory),
        };
        let bandwidth = figure(bytes as f64 / memory / 1e9);
        let [ours_ms, limit_ms] = [ours, limit].map(|seconds| figure(seconds * 1e3));
        let cells = [
            ours_ms,
            bandwidth,
            name.to_owned(),
            limit_ms,
            ratio(ours / limit),
        ];
        table.push(workload.name, cells);
        Ok(())
    })?;
    Ok(table)
}

/// Multiplies and adds in registers, and returns how many operations it did.
type Kernel = unsafe fn() -> usize;

/// The operations a second of a kernel that runs on every thread.
fn peak(kernel_for: fn(CpuLevel) -> Kernel) -> Result<f64> {
    let kernel = kernel_for(runtime::cpu_level());
    let mut operations = 0;
    let [seconds] = race([&mut || {
        let threads = (0..runtime::thread_count()).into_par_iter();
        // SAFETY: The kernel is that of a level which the processor has.
        operations = threads.map(|_| unsafe { kernel() }).sum();
        Ok(())
    }])?;
    Ok(operations as f64 / seconds)
}

/// Enough independent chains to hide an instruction's latency, and few enough for 16 registers.
const CHAINS: usize = 12;
const STEPS: usize = 1 << 20;

#[inline(always)]
fn chains<V: Copy>(lane_bytes: usize, start: V, step: impl Fn(V, V) -> V) -> usize {
    let (mut sums, factor) = black_box(([start; CHAINS], start));
    for _ in 0..STEPS {
        // Not `map`, which lacks the caller's target features and so would not inline the step.
        for sum in &mut sums {
            *sum = step(*sum, factor);
        }
    }
    black_box(sums);
    2 * STEPS * CHAINS * size_of::<V>() / lane_bytes
}

/// The kernels for `f32` and for `u16`.
fn kernels(level: CpuLevel) -> (Kernel, Kernel) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::*;
        macro_rules! pair {
            ($features:literal, $f32s:ident $fma:ident, $u16s:ident $mul:ident $add:ident) => {{
                #[target_feature(enable = $features)]
                fn floats() -> usize {
                    chains(4, $f32s(0.5), |sum, factor| $fma(sum, factor, factor))
                }
                #[target_feature(enable = $features)]
                fn integers() -> usize {
                    chains(2, $u16s(3), |sum, factor| $add($mul(sum, sum), factor))
                }
                return (floats, integers);
            }};
        }
        match level {
            CpuLevel::X86V4 => pair!(
                "avx512f,avx512bw", _mm512_set1_ps _mm512_fmadd_ps,
                _mm512_set1_epi16 _mm512_mullo_epi16 _mm512_add_epi16
            ),
            CpuLevel::X86V3 => pair!(
                "avx2,fma", _mm256_set1_ps _mm256_fmadd_ps,
                _mm256_set1_epi16 _mm256_mullo_epi16 _mm256_add_epi16
            ),
            _ => {}
        }
    }
    debug_assert!(level < CpuLevel::X86V3);
    let floats = || {
        chains(4, [0.5f32; 4], |sum, by| {
            sum.map(|lane| lane * by[0] + by[0])
        })
    };
    let integers = || {
        chains(2, [3u16; 8], |sum, by| {
            sum.map(|lane| lane.wrapping_mul(lane).wrapping_add(by[0]))
        })
    };
    (floats, integers)
}

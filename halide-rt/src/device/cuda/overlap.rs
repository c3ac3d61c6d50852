//! Launches that overlap the end of the kernel before, which saves about 2 µs each on an H100.
//!
//! CUDA calls this programmatic dependent launch, and has it from compute capability 9. The kernel
//! must wait for its predecessor before it touches memory, and cannot use `ld.global.nc`, which may
//! be moved ahead of the wait. Those loads also move ahead of stores, which can be worth more. So a
//! kernel overlaps only if none of them follows a store.
//!
//! A kernel that loads some pixels and then stores one overlaps. One that does so in a loop does
//! not, since the next turn's loads follow this turn's store.

use super::sys;
use std::collections::HashMap;

const ENTRY: &str = ".visible .entry ";
const READ_ONLY_LOAD: &str = "ld.global.nc";

/// PTX in which some kernels wait for their predecessors, and the names of those kernels.
pub fn rewrite(ptx: &str) -> Option<(String, Vec<String>)> {
    let mut pieces = ptx.split(ENTRY);
    let head = raised(pieces.next()?, ".version ", 7.8)?;
    let mut text = raised(&head, ".target sm_", 90.0)?;
    let mut names = Vec::new();
    for kernel in pieces {
        text += ENTRY;
        match kernel.split_once("\n{\n") {
            Some((signature, body)) if reads_before_it_writes(body) => {
                names.push(signature.split('(').next()?.to_owned());
                let body = body.replace(READ_ONLY_LOAD, "ld.global");
                text.extend([signature, "\n{\n\tgriddepcontrol.wait;\n", &body]);
            }
            _ => text += kernel,
        }
    }
    Some((text, names))
}

/// The text, with the number that follows `key` and ends its line made at least `least`.
fn raised(text: &str, key: &str, least: f32) -> Option<String> {
    let (before, rest) = text.split_once(key)?;
    let (number, after) = rest.split_once('\n')?;
    Some(match number.parse::<f32>().ok()? < least {
        true => format!("{before}{key}{least}\n{after}"),
        false => text.to_owned(),
    })
}

/// Whether no path leads from a store to a read-only load. A call might hide either.
///
/// It searches forward from every store, along branches and from each line to the next. A branch
/// with a predicate starts with `@`, and so goes both ways.
fn reads_before_it_writes(body: &str) -> bool {
    let lines = body
        .lines()
        .map(|line| line.split("//").next().unwrap_or(line));
    let lines: Vec<_> = lines.map(str::trim).collect();
    let labels = lines.iter().zip(0..);
    let labels: HashMap<_, usize> = labels
        .filter_map(|(line, place)| Some((line.strip_suffix(':')?, place)))
        .collect();
    let operation = |place: usize| {
        let mut words = lines[place].split_whitespace();
        words.find(|word| !word.starts_with('@')).unwrap_or("")
    };
    if (0..lines.len()).any(|place| operation(place).starts_with("call")) {
        return false;
    }
    let is_store = |&place: &usize| {
        let name = operation(place);
        name.contains(".global")
            && ["st.", "atom.", "red."]
                .iter()
                .any(|start| name.starts_with(start))
    };
    let mut pending: Vec<_> = (0..lines.len()).filter(is_store).collect();
    let mut is_reached = vec![false; lines.len()];
    while let Some(place) = pending.pop() {
        if place == lines.len() || std::mem::replace(&mut is_reached[place], true) {
            continue;
        }
        let line = lines[place];
        if line.contains(READ_ONLY_LOAD) {
            return false;
        }
        if operation(place).starts_with("bra") {
            let target = line.trim_end_matches(';').split_whitespace().last();
            pending.extend(target.and_then(|target| labels.get(target)));
        }
        if !line.starts_with("bra") && !line.starts_with("ret") {
            pending.push(place + 1);
        }
    }
    true
}

/// A `CUlaunchConfig`.
#[repr(C)]
pub struct Configuration {
    grid: [u32; 3],
    threads: [u32; 3],
    shared_bytes: u32,
    stream: sys::CUstream,
    attributes: &'static Attribute,
    count: u32,
}

/// A `CUlaunchAttribute`.
#[repr(C, align(8))]
struct Attribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

impl Configuration {
    pub fn overlapping(launch: &super::Launch, stream: sys::CUstream) -> Configuration {
        const PROGRAMMATIC_STREAM_SERIALIZATION: Attribute = Attribute {
            id: 6,
            padding: 0,
            value: [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
        };
        Configuration {
            grid: launch.grid,
            threads: launch.threads,
            shared_bytes: launch.shared_bytes as u32,
            stream,
            attributes: &PROGRAMMATIC_STREAM_SERIALIZATION,
            count: 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOAD: &str = "\tld.global.nc.b32 %r1, [%rd1];\n";
    const STORE: &str = "\t@%p2 st.global.b32 [%rd2], %r1;\n";

    fn module(bodies: &[String]) -> String {
        let kernels = bodies.iter().enumerate();
        let kernel = |(number, body)| format!("{ENTRY}k{number}(\n)\n{{\n{body}\tret;\n}}\n");
        ".version 6.0\n.target sm_60\n".to_owned() + &kernels.map(kernel).collect::<String>()
    }

    #[test]
    fn a_kernel_overlaps_unless_a_load_can_follow_a_store() {
        let bodies = [
            format!("{LOAD}{STORE}"),
            format!("{STORE}{LOAD}"),
            format!("$L0: // loop\n{LOAD}{STORE}\t@%p1 bra $L0;\n"),
            format!("\t@%p1 bra $L0;\n{LOAD}{STORE}\tbra.uni $L1;\n$L0:\n{LOAD}{STORE}$L1:\n"),
            format!("{STORE}\t@%p1 bra $L0;\n{LOAD}$L0:\n"),
            format!("\tst.shared.b32 [%rd2], %r1;\n{LOAD}"),
            "\tcall.uni f, ();\n".to_owned(),
        ];
        let (text, names) = rewrite(&module(&bodies)).unwrap();
        assert_eq!(names, ["k0", "k3", "k5"]);
        assert!(text.starts_with(".version 7.8\n.target sm_90\n"));
        for (kernel, body) in text.split(ENTRY).skip(1).zip(&bodies) {
            let waits = kernel.contains("{\n\tgriddepcontrol.wait;\n");
            assert_eq!(waits, names.iter().any(|name| kernel.starts_with(name)));
            assert!(if waits {
                !kernel.contains(".nc")
            } else {
                kernel.contains(body)
            });
        }
    }

    #[test]
    fn a_newer_target_is_kept() {
        let newer = ".version 8.0\n.target sm_100\n";
        assert_eq!(rewrite(newer).unwrap().0, newer);
        assert_eq!(rewrite(&newer.replace("100", "90a")), None);
    }
}

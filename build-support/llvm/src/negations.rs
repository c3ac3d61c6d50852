//! Hides negations from NVIDIA's assembler, where it would lose them.
//!
//! For Hopper, `ptxas` (12.8 to 13.3 at least) fuses a minimum of a minimum, or a maximum of a
//! maximum, into one instruction of three operands, and drops the sign of a negated one. LLVM turns
//! every other spelling back into a negation, so this works on its text.
//!
//! So `neg.s32 %r2, %r1` is rewritten as `!%r1 + 1`, and an `a - b` that feeds such a chain as
//! `!b + 1 + a`.

use halide_ir::Set;

/// An instruction's name and its operands, of which the first is the result.
fn parse(line: &str) -> Option<(&str, Vec<&str>)> {
    let (name, operands) = line
        .trim()
        .strip_suffix(';')?
        .split_once(char::is_whitespace)?;
    Some((name, operands.split(',').map(str::trim).collect()))
}

fn is_extremum(name: &str) -> bool {
    ["min.s", "min.u", "max.s", "max.u"]
        .iter()
        .any(|start| name.starts_with(start))
}

pub fn hide(ptx: &str) -> String {
    ptx.split_inclusive(".entry").map(hide_in_kernel).collect()
}

fn hide_in_kernel(ptx: &str) -> String {
    let extrema: Vec<_> = (ptx.lines().filter_map(parse))
        .filter(|(name, _)| is_extremum(name))
        .map(|(_, operands)| operands)
        .collect();
    if extrema.len() < 2 {
        return ptx.to_owned();
    }
    // The registers at risk are those of each extremum that takes another's result, and those of
    // that other one.
    let results: Set<_> = extrema.iter().map(|operands| operands[0]).collect();
    let chained = |operands: &&Vec<&str>| {
        operands[1..]
            .iter()
            .any(|operand| results.contains(operand))
    };
    let mut at_risk: Set<_> = extrema.iter().filter(chained).flatten().copied().collect();
    let inner: Vec<_> = extrema
        .iter()
        .filter(|operands| at_risk.contains(operands[0]))
        .collect();
    at_risk.extend(inner.into_iter().flatten());

    let rewrite = |line: &str| {
        let (name, operands) = parse(line)?;
        let (operation, bits @ ("16" | "32")) = name.split_once(".s")? else {
            return None;
        };
        let (result, from, taken) = match (operation, &operands[..]) {
            ("neg", &[result, taken]) => (result, "0", taken),
            // The assembler may find that what is subtracted from is zero.
            ("sub", &[result, from, taken]) if at_risk.contains(result) => (result, from, taken),
            _ => return None,
        };
        Some(format!(
            "\t{{ .reg .b{bits} %not; not.b{bits} %not, {taken}; add.s{bits} %not, %not, 1; \
             add.s{bits} {result}, %not, {from}; }}\n"
        ))
    };
    let lines = ptx.split_inclusive('\n');
    lines
        .map(|line| rewrite(line).unwrap_or_else(|| line.to_owned()))
        .collect()
}

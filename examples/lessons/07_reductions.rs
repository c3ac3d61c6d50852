//! Reductions and updates: sums over a range, and stages that are assigned in loops.

use halide_examples::lessons::{grey_photograph, show_grey};
use halide_rt::prelude::*;

#[pipeline]
fn equalised(input: In<u8, 2>) -> Out<u8, 2> {
    // A `mut` stage has a first value, and then takes assignments. This loop nest is its update 0.
    let mut counts = |_level| 0;
    for y in input.range(1) {
        for x in input.range(0) {
            counts[input(x, y) as i32] += 1;
        }
    }
    // Iterators reduce over ranges, whose ends may depend on the point.
    let rank = |level| (0..=level).map(|darker| counts(darker)).sum::<i64>();
    let curve = |level| (255 * rank(level) / rank(255)) as u8;
    let output = |x, y| curve(input(x, y) as i32);

    #[schedule]
    {
        // `parallel(y)` on the update is a compile error, since two rows may hit one count.
        // `rfactor` gives each strip counts of its own, and adds them up afterwards.
        let partial = counts.update(0).split(y, yo, yi, 64).rfactor(yo, strip);
        partial.compute_root().update(0).parallel(strip);
        counts.compute_root();
        rank.compute_root();
        curve.compute_root();
        output.parallel(y).vectorize(x, target.lanes::<u8>());
    }
    output
}

// A reduction kernel folds a whole buffer into one value, in the same order on any number of threads.
#[kernel(reduce)]
fn total(sum: u64, level: u8) -> u64 {
    fn initial() -> u64 {
        0
    }
    fn combine(a: u64, b: u64) -> u64 {
        a + b
    }
    sum + level as u64
}

fn main() -> anyhow::Result<()> {
    let input = grey_photograph()?;
    let mut output = Buffer::new(input.extents());
    equalised(&input, &mut output)?;

    let mean = total::reduce(&output)? / output.as_slice().len() as u64;
    assert!((125..=131).contains(&mean), "the mean is {mean}");
    show_grey("equalised", &output)
}

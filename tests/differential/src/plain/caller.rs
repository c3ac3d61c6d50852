//! The part of the real crate that calls a pipeline.

use crate::arguments::{self, Arguments};
use halide_rt::{Buffer, Error};

type Integers = Buffer<i32, 1>;
type Floats = Buffer<f32, 1>;
type Pipeline =
    fn(&Integers, &Integers, &Integers, &Floats, &Floats, &mut Buffer<i64, 1>) -> Result<(), Error>;

/// Prints a line with two fields for each of these sets of arguments, between tabs: the pipeline's value
/// or error, and the plain function's value.
pub fn call(sets: &[usize], plain: fn(i32, i32, i32, i32, f32, f32) -> i64, pipeline: Pipeline) {
    let all = arguments::all();
    let result = |&set: &usize| {
        let Arguments { a, b, c, x, f, g } = all[set];
        let plain = std::panic::catch_unwind(|| plain(a, b, c, x, f, g).to_string())
            .unwrap_or("it panics".into());
        let [a, b, c] = [a, b, c].map(|value| Buffer::from_fn([1], |_| value).with_min([x]));
        let [f, g] = [f, g].map(|value| Buffer::from_fn([1], |_| value).with_min([x]));
        let mut out = Buffer::new([1]).with_min([x]);
        let pipeline = match pipeline(&a, &b, &c, &f, &g, &mut out) {
            Ok(()) => out[[x]].to_string(),
            Err(error) => error.to_string().replace(['\n', '\t'], " "),
        };
        format!("{pipeline}\t{plain}")
    };
    println!("{}", sets.iter().map(result).collect::<Vec<_>>().join("\t"));
}

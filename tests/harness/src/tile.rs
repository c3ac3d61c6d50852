//! Cuts the arguments of a whole call down to those of one tile.

use crate::setup::{scramble_layout, starve};
use crate::{Failure, Program, Setup};
use fastrand::Rng;
use halide_core::ir::{Argument, InputId};
use halide_interpret::{Arg, Region};

impl Program {
    /// Each output becomes a random tile of itself, and each input exactly what that requires of it.
    pub(crate) fn tile_of(
        &self,
        whole: &[Arg],
        setup: &Setup,
        seed: u64,
    ) -> Result<Vec<Arg>, Failure> {
        let (mut tile, mut rng) = (whole.to_vec(), Rng::with_seed(seed));
        let cut = |tile: &mut [Arg], place: usize, region: &Region| {
            let array = whole[place].array().expect("only buffers are cut");
            tile[place] = array.part(region).into();
        };
        for (place, argument) in self.pipeline.arguments.iter().enumerate() {
            if let (Argument::Output(_), Some(array)) = (argument, whole[place].array()) {
                cut(&mut tile, place, &random_cell(array.region(), &mut rng));
            }
        }
        // If `required` refuses, so must the call, whatever its inputs hold.
        let required = self.required(&tile)?.unwrap_or_default();
        let starved = rng.choice(0..required.len()).filter(|_| setup.starved);
        for (input, needed) in required.into_iter().enumerate() {
            let place = self.argument_of(InputId(input));
            let given = whole[place].array().expect("an input is a buffer").region();
            let mut region = intersection(needed, given);
            if starved == Some(input) {
                region = starve(region, &mut rng);
            }
            cut(&mut tile, place, &region);
        }
        for argument in &mut tile {
            if let (Arg::Buffer(array), true) = (argument, setup.strided || setup.interleaved) {
                scramble_layout(array, setup.interleaved, &mut rng);
            }
        }
        Ok(tile)
    }
}

/// The results of a whole call, with each buffer cropped to the region that it has in a tile's call.
pub(crate) fn cropped_like(whole: &[Arg], tile: &[Arg]) -> Vec<Arg> {
    let crop = |pair: (&Arg, &Arg)| match pair {
        (Arg::Buffer(whole), Arg::Buffer(part)) => whole.part(&part.region()).into(),
        (other, _) => other.clone(),
    };
    whole.iter().zip(tile).map(crop).collect()
}

/// One cell of a grid that cuts each dimension at up to two random places. A few are empty.
fn random_cell(whole: Region, rng: &mut Rng) -> Region {
    let side = |(min, extent): (i64, i64)| {
        if extent == 0 || rng.u8(..40) == 0 {
            return (min, 0);
        }
        let cuts = (0..rng.u8(..3)).map(|_| rng.i64(0..=extent));
        let mut edges = Vec::from_iter(cuts.chain([0, extent]));
        edges.sort_unstable();
        edges.dedup();
        let cell = rng.usize(1..edges.len());
        (min + edges[cell - 1], edges[cell] - edges[cell - 1])
    };
    whole.into_iter().map(side).collect()
}

fn intersection(first: Region, second: Region) -> Region {
    let side = |(a, b): ((i64, i64), (i64, i64))| {
        let min = a.0.max(b.0);
        (min, ((a.0 + a.1).min(b.0 + b.1) - min).max(0))
    };
    first.into_iter().zip(second).map(side).collect()
}

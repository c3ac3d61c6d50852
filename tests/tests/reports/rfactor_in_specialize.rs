//! rfactor: an rfactor in one specialisation only.
use crate::*;
use halide_rt::prelude::*;

#[pipeline]
fn histogram(input: In<u8, 2>) -> Out<u32, 1> {
    let mut bins = |b| 0u32;
    for y in input.range(1) {
        for x in input.range(0) {
            if (x + y) % 3 != 0 {
                bins[input(x, y) as i32 % 7] += 1;
            }
        }
    }
    #[schedule]
    {
        bins.update(0).specialize(input.height() > 8, |s| {
            s.rfactor(y, u).compute_root().update(0).parallel(u);
        });
    }
    bins
}

fn check(run: impl Fn(&Buffer<u8, 2>, &mut Buffer<u32, 1>) -> Result<(), halide_rt::Error>) {
    for size in SIZES {
        let input = bytes(size);
        let mut expected = [0; 7];
        for [x, y] in input.region().coordinates() {
            if (x + y) % 3 != 0 {
                expected[input[[x, y]] as usize % 7] += 1;
            }
        }
        for (min, extent) in [(0, 7), (2, 3)] {
            let mut output = Buffer::new([extent]).with_min([min]);
            run(&input, &mut output).unwrap();
            assert_eq!(output.to_vec(), expected[min as usize..][..extent]);
        }
    }
}

#[test]
fn gives_the_expected_result() {
    check(|a, b| histogram(a, b));
}

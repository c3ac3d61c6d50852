//! The source of the archives beside this file. A change to a pipeline here would make them stale.

use halide_rt::prelude::*;

const WEIGHTS: [u16; 2] = [3, 5];

#[helper]
fn weigh(a: u16, b: u16) -> u16 {
    WEIGHTS[0] * a + WEIGHTS[1] * b
}

#[pipeline]
fn blend(input: In<u16, 1>, #[range(1..=9)] gain: u16) -> Out<u16, 1> {
    let scaled = |x| input(x) * gain;
    let output = |x| weigh(scaled(x), scaled(x + 1));
    #[schedule]
    {
        scaled.compute_root().memoize();
        output.split(x, part, within, 4).parallel(part);
    }
    output
}

#[cfg(feature = "second")]
#[extern_stage]
fn halve(input: View<u16, 1>, mut output: ViewMut<u16, 1>) {
    output.fill_with(|point| input[point] / 2);
}

#[cfg(feature = "second")]
#[pipeline]
fn mixed(input: In<u16, 1>) -> Out<u16, 1> {
    let halved: Stage<u16, 1> = extern_stage(halve, |x| input.over(x..=x));
    let output = |x| weigh(halved(x), 1);
    #[schedule]
    {
        output.gpu_tile([x], [block], [thread], [4]);
    }
    output
}

fn main() {
    let (input, mut output) = (Buffer::from_fn([7], |[x]| x as u16), Buffer::new([6]));
    blend(&input, 2, &mut output).unwrap();
    println!("{:?}", output.to_vec());
    println!("{:?}", blend::required(input.region(), 2, output.region()));
    println!("{:?}", blend(&input, 10, &mut output).unwrap_err().kind());
    #[cfg(feature = "second")]
    {
        mixed(&input, &mut output).unwrap();
        println!("{:?}", output.to_vec());

        let larger = Region::new([9]);
        let errors = [
            blend(&input.view().within(larger), 2, &mut output).err(),
            blend(&input, 2, &mut output.view_mut().within(larger)).err(),
            blend::required(input.region().within(larger), 2, output.region()).err(),
            mixed(&input.view().within(larger), &mut output).err(),
        ];
        println!("{:?}", errors.map(|error| Some(error?.kind())));
    }
}

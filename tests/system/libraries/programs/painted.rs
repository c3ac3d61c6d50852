//! A program that uses the types of `pixels`, which it also gets through the library `relay`.
#![deny(warnings)]

use pixels::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
struct Own(f32, f32);

impl Pixel for Own {
    fn boost(self) -> Own {
        Own(self.1, self.0)
    }
}

#[pipeline]
fn painted(input: In<Px, 1>, by: i32) -> (Out<f32, 1>, Out<i32, 1>) {
    let bright = pixels::boosted(pixels::shifted::<Px, 1>(input));
    let grey = |x| (bright(x).luma() + relay::green(bright(x))).luma();
    let own = pixels::boosted(|x| Own(x as f32, 1.0));
    let total = pixels::sum(|x| own(x).0, pixels::pyramid(grey, 2)[2]);
    let whole = |x: i32| {
        let step = pixels::TABLE[(x & 3) as usize] as pixels::Wide as i32;
        let is_slow = matches!(Steady(by), Mode::Slow { .. });
        let scaled = pixels::scaled(Steady(by), step) + pixels::scaled(Fast, 1);
        Wrapped(Opaque::ONE).0.get() + scaled + is_slow as i32
    };
    (total, whole)
}

#[kernel]
fn toned(v: f32, #[uniform] knob: Knob) -> f32 {
    pixels::tone(v, knob) * 2.0
}

fn main() {
    let input = Buffer::from_fn([16], |[x]| Px::new(x as f32, 1.0));
    let (mut totals, mut wholes) = (Buffer::new([2]), Buffer::new([2]));
    painted(&input, 3, &mut totals, &mut wholes).unwrap();
    let (gain, lift) = (3.0, 1.0);
    println!("{:?} {:?}", totals.as_slice(), wholes.as_slice());
    println!("{}", toned(2.0, Knob { gain, lift }));
}

//! Helpers that pipelines expand, and whose plain calls give the expected values.
#![allow(clippy::all, reason = "the snippets try every way to write a thing")]

use halide_rt::prelude::*;
use std::array::from_fn;
use std::f32::consts::PI;

pub type Bytes = [u8; 8];
type Pair<T> = (T, T);

const SIZE: usize = 2 + 1;
const MATRIX: [[i32; SIZE]; SIZE] = [[1, 2, 1], [0, 1 << 3, 0], [-1, -2, -(SIZE as i32)]];
const OFFSETS: &[(i32, u8)] = &[(-1, 4), (0, 5), (7, 6)];
const SQUARES: [u16; 256] = squares();
const WHITE: u8 = u8::MAX;

const fn squares() -> [u16; 256] {
    let (mut table, mut i) = ([0; 256], 0);
    while i < table.len() {
        table[i] = (i * i) as u16;
        i += 1;
    }
    table
}

#[helper]
pub fn inference(v: Bytes, n: i32) -> [i64; 8] {
    let weight = 0.1;
    let mut total = 0;
    total += v[0] / 2;
    let scale = |value, by| value * by;
    let late;
    if n > 3 {
        late = v[1];
    } else {
        late = 7;
    }
    let big = 1 << 40;
    let wide: u32 = v[2].into();
    let v = v.map(u16::from);
    [
        (scale(v[0] as f32, weight) * 1e6) as i64,
        total as i64,
        late.into(),
        big + n as i64,
        i64::from(wide << 20),
        4_000_000_000u32 as i64 + b'a' as i64,
        (f32::max(v[3] as f32, 99.5) * PI) as i64,
        std::cmp::min(v[4], u16::default() + 100) as i64 + (n > 2) as i64,
    ]
}

#[helper]
pub fn patterns(v: Bytes, n: i32) -> [i64; 8] {
    let [first, second, .., last] = v;
    let (mut low, mut high): Pair<u8> = (first, second);
    if low > high {
        (low, high) = (high, low);
    }
    let ((a, _), [b, c]) = ((n, 0), [n + 1, n - 1]);
    let band = match last {
        0 | WHITE => 0,
        small @ 1..=63 => small as i64,
        v if v % 2 == 0 => -1,
        64..200 => -2,
        _ => -3,
    };
    let quadrant = match (n % 2 == 0, v[2] > 127) {
        (true, true) => 1,
        (true, false) => 2,
        (false, _) => 3,
    };
    let phase = match n & 3 {
        0 => v[0],
        1 => v[1],
        2 | 3 => v[2],
        _ => unreachable!(),
    };
    let sum = if let Some(sum) = first.checked_add(second) {
        sum
    } else {
        1
    };
    [
        (high - low) as i64,
        (a * b - c) as i64,
        band,
        quadrant,
        phase as i64,
        matches!(n, -3..=0 | 5 if first > 9) as i64 + (10..100).contains(&first) as i64 * 2,
        sum as i64 + first.checked_div(second % 3).map_or(-1, |v| v as i64),
        ((first & 1, n > 0) == (1, true)) as i64 + (n > 2).then_some(4).unwrap_or(8),
    ]
}

#[helper]
pub fn arrays(v: Bytes, n: i32) -> [i64; 8] {
    let mut sorted = v;
    sorted.sort();
    let mut swapped = v;
    swapped.swap(0, (n & 7) as usize);
    swapped.reverse();
    let mut counts = [0; 4];
    for byte in v {
        counts[byte as usize >> 6] += 1;
    }
    let mut halves = v;
    for (half, other) in halves.iter_mut().zip(&sorted) {
        *half = *half / 2 + other / 2;
    }
    for half in &mut halves {
        *half ^= 1;
    }
    let product: [i32; SIZE] = from_fn(|row| (0..SIZE).map(|k| MATRIX[row][k] * v[k] as i32).sum());
    let (offset, weight) = OFFSETS[v[5] as usize % OFFSETS.len()];
    [
        sorted.iter().fold(0, |all, &byte| all * 7 + byte as i64),
        swapped.iter().fold(0, |all, &byte| all * 7 + byte as i64),
        counts.iter().rev().fold(0, |all, count| all * 9 + count),
        halves[2..6].iter().map(|&half| half as i64).sum(),
        product.into_iter().map(i64::from).product(),
        MATRIX[v[0] as usize % 3][(v[1] % 3) as usize] as i64 + SQUARES[v[2] as usize] as i64,
        (offset * weight as i32) as i64 + v.get(n as usize).copied().unwrap_or(3) as i64,
        v.windows(2).filter(|pair| pair[0] < pair[1]).count() as i64 + v.contains(&7) as i64,
    ]
}

#[helper]
pub fn iterators(v: Bytes, n: i32) -> [i64; 12] {
    let at = |i: i32| v[(i & 7) as usize] as i64;
    let digits = |all: i64, digit: i64| (all * 31 + digit) % 1_000_003;
    [
        (0..n).map(at).fold(0, digits),
        (-2..=n).rev().step_by(3).map(at).fold(0, digits),
        (0..n)
            .step_by(2)
            .rev()
            .skip(1)
            .take(3)
            .map(at)
            .fold(0, digits),
        (1..n)
            .zip(v)
            .enumerate()
            .map(|(i, (r, byte))| i as i64 * r as i64 + byte as i64)
            .fold(0, digits),
        (0..n)
            .flat_map(|i| (i..3).map(move |j| at(i) - at(j)))
            .chain(5..7)
            .fold(0, digits),
        (0..n).filter(|&i| at(i) > 99).count() as i64 * 10 + (2..n).len() as i64,
        (0..n).any(|i| at(i) > 240) as i64 + 2 * v.iter().all(|&byte| byte > 9) as i64,
        (0..n).map(at).max().unwrap_or(-1) + *v.iter().min().unwrap() as i64,
        (0..n).max_by_key(|&i| at(i) / 64).unwrap_or(-1) as i64
            + 99 * (0..8).min_by_key(|&i| at(i) / 64).unwrap() as i64,
        (0..n).position(|i| at(i) > 200).map_or(-1, |i| i as i64)
            + v.into_iter().find(|byte| byte % 5 == 0).unwrap_or(1) as i64,
        (0..n)
            .map(at)
            .take_while(|&byte| byte > 40)
            .reduce(digits)
            .unwrap_or_default(),
        ((0..100).map(|i| at(i) as f32 / 3.0).sum::<f32>().to_bits()
            ^ (0..n).map(|_| 0.0).sum::<f32>().to_bits()) as i64,
    ]
}

#[helper]
fn first_above(v: &[u8], limit: u8, n: i32) -> i32 {
    if limit == 0 {
        return -2;
    }
    for i in 0..n {
        if v[i as usize % v.len()] > limit {
            return i;
        }
    }
    -1
}

#[helper]
fn order(low: &mut u8, high: &mut u8) {
    if *low > *high {
        std::mem::swap(low, high);
    }
}

#[helper]
fn twice<T>(step: impl Fn(T) -> T, value: T) -> T {
    step(step(value))
}

#[helper]
fn dot<const N: usize>(a: [u8; N], b: [i32; N]) -> i32 {
    std::iter::zip(a, b).map(|(a, b)| a as i32 * b).sum()
}

#[helper]
pub fn control(v: Bytes, n: i32) -> [i64; 8] {
    let (mut total, mut steps) = (0, 0);
    for i in 0..n {
        let byte = v[(i % 8) as usize];
        if byte < 30 {
            continue;
        } else if byte > 230 {
            break;
        }
        total += byte as i64;
        steps += 1;
    }
    let mut pairs = 0;
    'outer: for i in 0..4 {
        for j in 4..8 {
            if v[i] < v[j] / 4 {
                continue 'outer;
            }
            if v[i] / 8 > v[j] {
                break 'outer;
            }
            pairs += 1;
        }
    }
    let (mut rest, mut halvings) = (v[0], 0);
    while halvings < 6 && rest > 5 {
        rest /= 2;
        halvings += 1;
    }
    let mut place = 0;
    while place < v.len() {
        if v[place] > 200 {
            break;
        }
        place += 1;
    }
    let (mut low, mut high) = (v[6], v[7]);
    order(&mut low, &mut high);
    [
        total * 100 + steps,
        pairs,
        rest as i64 * 10 + halvings,
        place as i64,
        first_above(&v, v[1] & 0xe0, n) as i64,
        (high - low) as i64,
        twice(|value| value * 3 + n as i64, 1),
        dot([v[0], v[1], v[2]], MATRIX[2]) as i64,
    ]
}

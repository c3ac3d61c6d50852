use crate::{check_body, pipeline};
use halide_harness::nest;

const COUNTS: &str = "let src = input.repeat_edge();
    let out = |x, y| {
        let mut counts = [0i32; 32];
        for i in -1..=n & 1 {
            let v = src(x + i, y) as usize / 8;
            if v > 3 { counts[v] += 1; } else { counts[31 - v] += 2; }
        }
        let (mut level, mut seen) = (0, counts[0]);
        while seen < 1 { level += 1; seen += counts[level]; }
        level as i32
    };";

#[test]
fn an_array_is_changed_in_place() {
    check_body("n: i32", COUNTS);
    let code = nest(&pipeline("n: i32", COUNTS, &[""]), "build loops");
    assert_eq!(code.matches("allocate array").count(), 1, "{code}");
}

#[test]
fn a_copy_keeps_its_items() {
    check_body(
        "",
        "let out = |x, y| {
        let v = input(x, y) as usize;
        let (mut a, mut b) = ([(1u8, 2i32); 17], [(3u8, 4i32); 17]);
        for i in 0..v % 4 {
            let old = a;
            a[(v + i) % 17].1 += x;
            b[v % 17] = old[(v + i) % 17];
            if v > 128 { std::mem::swap(&mut a, &mut b); }
        }
        a[v % 17].1 * 100 + b[(v + 1) % 17].1 + b[v % 17].0 as i32
    };",
    );
}

#[test]
fn an_array_of_arrays_is_one_piece_of_memory() {
    let body = "let out = |x, y| {
        let v = input(x, y) as usize;
        let mut grid = [[x; 7]; 5];
        for i in 0..v % 6 {
            grid[(v + i) % 5][(v / 3 + i) % 7] += y + 1;
            if v % 2 == 0 { grid[i % 5] = grid[v % 5]; }
        }
        grid[v % 5].iter().sum::<i32>() + grid[v / 7 % 5][v % 7]
    };";
    check_body("", body);
    let code = nest(&pipeline("", body, &[""]), "build loops");
    assert!(code.contains("allocate array"), "{code}");
}

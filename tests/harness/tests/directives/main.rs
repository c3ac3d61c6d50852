//! Each directive: its loop nest, the work that it saves, and the ways in which it is refused.

mod automatic;
mod automatic_gpu;
mod gpu;
mod iteration;
mod manual;
mod programs;
mod refusals;
mod shapes;
mod tuned;
mod turned;
mod values;
mod versions;
mod work;

/// A pipeline whose schedule block is empty.
#[derive(Clone, Copy)]
struct Algorithm<'a>(&'a str);

impl Algorithm<'_> {
    fn under(self, schedule: &str) -> String {
        assert!(self.0.contains("{}"), "no empty schedule in {}", self.0);
        self.0.replacen("{}", &format!("{{\n{schedule}\n}}"), 1)
    }
}

const BLUR: Algorithm = Algorithm(
    "#[pipeline] fn blur(input: In<u16, 2>) -> Out<u16, 2> {
        let src = input.repeat_edge();
        let rows = |x, y| src(x - 1, y) + src(x, y) + src(x + 1, y);
        let out = |x, y| rows(x, y - 1) + rows(x, y) + rows(x, y + 1);
        #[schedule] {}
        out
    }",
);

const CHAIN: Algorithm = Algorithm(
    "#[pipeline] fn chain(input: In<u16, 2>) -> Out<u16, 2> {
        let a = |x, y| input(x, y - 2) + input(x, y + 2);
        let b = |x, y| a(x - 1, y - 2) + a(x + 1, y + 2);
        let c = |x, y| b(x, y - 2) + b(x, y + 2);
        let out = |x, y| c(x, y - 2) + c(x, y + 2);
        #[schedule] {}
        out
    }",
);

const BRANCHES: Algorithm = Algorithm(
    "#[pipeline] fn branches(input: In<u8, 2>) -> Out<u8, 2> {
        let base = |x, y| input(x, y) / 2;
        let low = |x, y| base(x, y).min(base(x + 1, y));
        let high = |x, y| base(x, y).max(base(x, y + 1));
        let out = |x, y| high(x - 1, y) - low(x, y + 1);
        #[schedule] {}
        out
    }",
);

const STEPS: Algorithm = Algorithm(
    "#[pipeline] fn steps(input: In<i32, 2>) -> Out<i32, 2> {
        let base = |x, y| input(x, y) / 2;
        let mut f = |x, y| base(x, y);
        for (x, y) in f.domain() { f[(x, y)] = f(x, y) * 3 + base(x + 1, y); }
        for (x, y) in f.domain() {
            for r in 0..3 { f[(x, y)] = f(x, y) * 5 + r; }
        }
        let g = |x, y| base(x, y + 1) * 7;
        let out = |x, y| f(x, y) - g(x + 1, y - 2);
        #[schedule] {}
        out
    }",
);

const HISTOGRAM: Algorithm = Algorithm(
    "#[pipeline] fn histogram(input: In<u8, 2>) -> Out<u32, 1> {
        let mut counts = |bin| 0u32;
        for y in input.range(1) {
            for x in input.range(0) {
                counts[input(x, y) as i32 / 16] += 1;
            }
        }
        #[schedule] {}
        counts
    }",
);

const SCAN: Algorithm = Algorithm(
    "#[pipeline] fn scan(input: In<f32, 2>) -> Out<f32, 2> {
        let src = input.repeat_edge();
        let mut sums = |x, y| src(x, y);
        for (x, _) in sums.domain() {
            for y in 1..input.height() {
                sums[(x, y)] = sums(x, y - 1) + sums(x, y);
            }
        }
        #[schedule] {}
        sums
    }",
);

const DOT: Algorithm = Algorithm(
    "#[pipeline] fn dot(input: In<f32, 2>) -> Out<f32, 1> {
        let src = input.repeat_edge();
        let mut total = |y| 0.0f32;
        for y in total.domain() {
            for j in 0..3 {
                for k in 0..input.width() {
                    total[y] += src(k, y) * src(k, j);
                }
            }
        }
        #[schedule] {}
        total
    }",
);

//! Random programs that are like real ones: chains of stencils, resamplings, lookups, reductions and
//! scans over one type of pixel, at a random size.

use fastrand::Rng;

struct Writer {
    dice: Rng,
    ty: &'static str,
    /// `, c` if the images have a third dimension.
    channel: &'static str,
    lines: String,
    /// The stages so far, whose names are `s0` and onwards.
    count: usize,
}

pub fn source(seed: u64) -> String {
    let mut dice = Rng::with_seed(seed);
    let ty = dice
        .choice(["f32", "f32", "f32", "u16", "u16", "i32", "u8"])
        .expect("there are types");
    let pixel = if ty == "f32" && dice.bool() {
        "f32"
    } else {
        dice.choice(["u8", ty]).expect("there are types")
    };
    let (rank, channel, planes) = if dice.u8(..3) == 0 {
        (3, ", c", ", 3")
    } else {
        (2, "", "")
    };
    let (width, height) = (dice.i32(300..2600), dice.i32(200..1700));
    let edge = if dice.bool() {
        "input.repeat_edge()"
    } else {
        "input"
    };
    let fast = if ty == "f32" && dice.bool() {
        "(fast_math)"
    } else {
        ""
    };
    let mut writer = Writer {
        dice,
        ty,
        channel,
        lines: format!("let src = {edge};\nlet s0 = |x, y{channel}| src(x, y{channel}) as {ty};\n"),
        count: 1,
    };
    for _ in 0..writer.dice.usize(1..6) {
        writer.stage();
    }
    format!(
        "#[pipeline{fast}]
        fn generated(input: In<{pixel}, {rank}>, #[range(1..=9)] #[default(4)] radius: i32) -> Out<{pixel}, {rank}> {{
            {}
            let out = |x, y{channel}| s{}(x, y{channel}) as {pixel};
            #[schedule] {{ out.estimate([{width}, {height}{planes}]); auto(); }}
            out
        }}",
        writer.lines,
        writer.count - 1
    )
}

impl Writer {
    fn define(&mut self, value: &str) {
        self.lines += &format!("let s{} = |x, y{}| {value};\n", self.count, self.channel);
        self.count += 1;
    }

    /// A read of the last stage.
    fn last(&self, point: &str) -> String {
        format!("s{}({point}{})", self.count - 1, self.channel)
    }

    fn number(&self, value: i32) -> String {
        format!("{value}{}", self.ty)
    }

    /// A weighted sum of the last stage at these points.
    fn taps(&mut self, points: impl Iterator<Item = String>) {
        let weighs = self.dice.bool();
        let taps = points.enumerate().map(|(at, point)| match weighs {
            true => format!("{} * {}", self.last(&point), self.number(at as i32 % 5 + 3)),
            false => self.last(&point),
        });
        let sum = Vec::from_iter(taps).join(" + ");
        self.define(&format!("({sum}) / {}", self.number(16)));
    }

    fn stage(&mut self) {
        let (ty, channel, reach) = (self.ty, self.channel, self.dice.i32(1..=3));
        let earlier = format!("s{}(x, y{channel})", self.dice.usize(..self.count));
        let here = self.last("x, y");
        match self.dice.u8(..11) {
            0 | 1 => {
                self.taps((-reach..=reach).map(|at| format!("x + {at}, y")));
                self.taps((-reach..=reach).map(|at| format!("x, y + {at}")));
            }
            2 => self.taps((0..9).map(|at| format!("x + {}, y + {}", at % 3 - 1, at / 3 - 1))),
            3 => {
                self.taps((0..=reach).map(|at| format!("x, 2 * y + {at}")));
                self.taps((0..=reach).map(|at| format!("2 * x + {at}, y")));
                self.taps((0..2).map(|at| format!("(x + {at}) >> 1, y")));
                self.taps((0..2).map(|at| format!("x, (y + {at}) >> 1")));
            }
            4 if ty == "f32" => {
                let function = self
                    .dice
                    .choice(["sqrt", "exp", "sin", "tanh"])
                    .expect("there are functions");
                self.define(&format!(
                    "({here} / ({earlier}.abs() + 1.0)).abs().min(4.0).{function}()"
                ));
            }
            4 | 5 => self.define(&format!(
                "if {here} > {earlier} {{ {here} - {earlier} }} else {{ {here}.max({}) }}",
                self.number(9)
            )),
            6 => {
                let (id, size) = (self.count, 1 << self.dice.u8(4..11));
                self.lines += &format!("let table{id} = |i| ((i as f32).sqrt() * 7.0) as {ty};\n");
                self.define(&format!(
                    "table{id}(({here} as i32).clamp(0, {}))",
                    size - 1
                ));
            }
            7 => {
                for point in ["x, y + r", "x + r, y"] {
                    let sum = format!(
                        "(-radius..=radius).map(|r| {}).sum::<{ty}>()",
                        self.last(point)
                    );
                    self.define(&format!("{sum} / {}", self.number(9)));
                }
            }
            8 => {
                let (id, tap) = (self.count, self.last("x + i, y + j"));
                self.lines += &format!(
                    "let mut s{id} = |x, y{channel}| 0{ty};
                    for (x, y{channel}) in s{id}.domain() {{ for j in -{reach}..={reach} {{ for i in -radius..=radius {{
                        s{id}[(x, y{channel})] += ({tap} * {}).min({here});
                    }} }} }}\n",
                    self.number(3)
                );
                self.count += 1;
            }
            9 => self.define(&format!(
                "{} + {here}",
                self.last("(x as f32 * 0.7) as i32, y")
            )),
            _ => self.define(&format!(
                "{}.min({}).max({earlier})",
                self.last("x, y - 1"),
                self.last("x + 1, y + 1")
            )),
        }
    }
}

//! Runs of adjacent elements, each of which one dense access can take.

use halide_ir::Expr;

/// Adjacent elements, as offsets from a base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Piece {
    pub start: i64,
    pub width: i64,
}

impl Piece {
    /// The longest pieces that hold these rising offsets and no others.
    pub fn exactly(offsets: &[i64]) -> Vec<Piece> {
        let runs = offsets.chunk_by(|a, b| a + 1 == *b);
        runs.map(|run| Piece::between(run[0], run[run.len() - 1]))
            .collect()
    }

    pub fn between(first: i64, last: i64) -> Piece {
        Piece {
            start: first,
            width: last - first + 1,
        }
    }

    pub fn end(self) -> i64 {
        self.start + self.width
    }

    pub fn holds(self, offset: i64) -> bool {
        (self.start..self.end()).contains(&offset)
    }

    /// The dense index of the piece.
    pub fn index(self, base: Expr) -> Expr {
        let first = match base.as_i64() {
            Some(base) => Expr::index(base + self.start),
            None if self.start == 0 => base,
            None => base + self.start,
        };
        Expr::ramp(first, 1, self.width as u32)
    }
}

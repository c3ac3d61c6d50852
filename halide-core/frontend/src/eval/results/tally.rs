//! Counts the items on some grids, so that each item's place in a list is known before any is written.
//!
//! With words of 4 bits in place of [`MASK_BITS`], and two rows of six places:
//!
//! ```text
//! list.keep     . x x . . x     x . . . . .      whether each place has an item
//! list.mask     0110    10      0001    00       a row's tests as words, the first in the lowest bit
//! list.count    0       2       3       4    4   the items before each word, and then all of them
//! ```
//!
//! The item in the third place has no items before its word and one set bit below its own, so it
//! goes to place 1 of the list. The tests and the masks are vectorised and parallel. Only the counts
//! are serial, at one addition for each word. The items are then written in parallel, by loops that
//! run from a word's first set bit to its last.

use super::super::stages::completed;
use super::super::value::{Value, size};
use super::super::{Evaluator, Flow};
use super::places::{Grid, Side, point_of};
use halide_analysis::simplify::simplify;
use halide_ir::{
    Assignment, Duty, Expr, LoopRange, MASK_BITS, Scalar, Source, StageId, UnOp, Update,
    UpdateLoop, Var,
};
use halide_manifest::diagnostic::Span;

/// The type of a word of [`MASK_BITS`].
const WORD: Scalar = Scalar::U32;

pub struct Tally {
    grids: Vec<Masked>,
    counts: StageId,
    /// How many items there are, as a `usize`.
    pub length: Expr,
}

struct Masked {
    grid: Grid,
    tests: StageId,
    masks: StageId,
    /// How many words the earlier grids have.
    first_word: Expr,
}

/// One word of a grid's masks: the coordinates of its row, outermost first, and its place there.
#[derive(Clone)]
struct Word {
    row: Vec<Expr>,
    at: Expr,
}

impl Word {
    /// As a stage's coordinates, with `at` for the first.
    fn coords(&self, at: Expr) -> Vec<Expr> {
        let row = self.row.iter().rev().copied();
        std::iter::once(at).chain(row).collect()
    }
}

/// The sides that count a grid's rows, and the one that runs along them.
fn rows_and_row(grid: &Grid) -> (&[Side], Side) {
    let (rows, row) = grid.sides.split_at(grid.sides.len() - 1);
    (rows, row[0])
}

fn words_in(row: Side) -> Expr {
    simplify((row.length() + (MASK_BITS - 1)).div_euclid(MASK_BITS))
}

pub fn range_loop(var: Var, start: Expr, end: Expr) -> UpdateLoop {
    let range = LoopRange::Range {
        start,
        end,
        reversed: false,
    };
    UpdateLoop { var, range }
}

pub fn update(loops: Vec<UpdateLoop>, assignment: Assignment) -> Update {
    Update {
        span: assignment.span,
        loops,
        assignments: vec![assignment],
        ..Update::default()
    }
}

fn ones(word: Expr) -> Expr {
    word.unary(UnOp::CountOnes).cast(Scalar::U64)
}

impl Masked {
    fn mask(&self, word: &Word) -> Expr {
        Expr::read(Source::Stage(self.masks), 0, word.coords(word.at), WORD)
    }

    /// The word's place among those of all the grids.
    fn number(&self, word: &Word) -> Expr {
        let (rows, row) = rows_and_row(&self.grid);
        let along =
            |outer: Expr, (side, &at): (&Side, &Expr)| outer * side.length() + (at - side.start);
        let row_number = rows.iter().zip(&word.row).fold(Expr::index(0), along);
        simplify(self.first_word + row_number * words_in(row) + word.at)
    }

    /// The word that holds a place, and the number of its bit there.
    fn locate(&self, point: &[Expr]) -> (Word, Expr) {
        let (row, at) = point.split_at(point.len() - 1);
        let step = at[0] - rows_and_row(&self.grid).1.start;
        let word = Word {
            row: row.to_vec(),
            at: step.div_euclid(MASK_BITS),
        };
        (word, step.rem_euclid(MASK_BITS).cast(WORD))
    }

    /// Loops over all the words in order, and the word that they are at.
    fn each_word(&self) -> (Vec<UpdateLoop>, Word) {
        let (rows, row) = rows_and_row(&self.grid);
        let names = Evaluator::plain_vars(rows.len() + 1);
        let row_loop = |(side, &var): (&Side, &Var)| range_loop(var, side.start, side.end);
        let mut loops: Vec<_> = rows.iter().zip(names.iter().rev()).map(row_loop).collect();
        let at = Var::index("word");
        let word = Word {
            row: loops.iter().map(|each| each.var.expr()).collect(),
            at: at.expr(),
        };
        loops.push(range_loop(at, Expr::index(0), words_in(row)));
        (loops, word)
    }
}

impl Tally {
    pub fn grids(&self) -> impl Iterator<Item = &Grid> {
        self.grids.iter().map(|masked| &masked.grid)
    }

    /// How many items come before a place of one of the grids, as a `usize`.
    pub fn items_before(&self, grid: usize, point: &[Expr]) -> Expr {
        let (word, bit) = self.grids[grid].locate(point);
        self.items_under(grid, &word, (Expr::int(WORD, 1) << bit) - 1)
    }

    /// The items before a word, and those of its own that `bits` picks.
    fn items_under(&self, grid: usize, word: &Word, bits: Expr) -> Expr {
        let masked = &self.grids[grid];
        count(self.counts, masked.number(word)) + ones(masked.mask(word) & bits)
    }
}

fn count(counts: StageId, word_number: Expr) -> Expr {
    Expr::read(Source::Stage(counts), 0, vec![word_number], Scalar::U64)
}

impl Evaluator<'_> {
    pub(super) fn tally(&mut self, span: Span, grids: Vec<Grid>) -> Flow<Tally> {
        let (mut masked, mut words) = (Vec::new(), Expr::index(0));
        for grid in self.boxed(span, grids)? {
            let tests = self.tests_of(span, &grid)?;
            let masks = self.masks_of(span, &grid, tests)?;
            let (rows, row) = rows_and_row(&grid);
            let own = rows
                .iter()
                .fold(words_in(row), |all, side| all * side.length());
            let first_word = words;
            words = simplify(words + own);
            masked.push(Masked {
                grid,
                tests,
                masks,
                first_word,
            });
        }
        let vars = vec![Var::index("word")];
        let counts = self.define_as(span, "list.count", vars, &[size(0)])?;
        for each in &masked {
            let (loops, word) = each.each_word();
            let number = each.number(&word);
            let assignment = Assignment {
                span,
                condition: Expr::bool(true),
                site: vec![number + 1],
                values: vec![count(counts, number) + ones(each.mask(&word))],
            };
            let updates = &mut self.pipeline.stages[counts.0].updates;
            updates.push(update(loops, assignment));
        }
        Ok(Tally {
            grids: masked,
            counts: self.with_duty(counts, Duty::Count),
            length: count(counts, words),
        })
    }

    /// Makes the call fail if a closure panics at any place. The tests go through every closure
    /// that makes an item, so the items themselves are left to ignore theirs.
    pub(super) fn report_panics(&mut self, span: Span, tally: &Tally) -> Flow<()> {
        for Masked { grid, tests, .. } in &tally.grids {
            let has_places = Expr::all(grid.sides.iter().map(|side| side.start.lt(side.end)));
            let has_places = self.algebra.tidy(has_places);
            self.when(span, has_places, &mut |this| {
                this.report_everywhere(*tests);
                Ok(())
            })?;
        }
        Ok(())
    }

    fn tests_of(&mut self, span: Span, grid: &Grid) -> Flow<StageId> {
        let tests = self.define_over(span, "list.keep", grid, &mut |this, point| {
            let has_item = this.flag(Expr::bool(false));
            (grid.visit)(this, point, &mut |this, _| {
                this.set(&has_item, Expr::bool(true));
                Ok(())
            })?;
            Ok(has_item.get())
        })?;
        Ok(self.with_duty(tests, Duty::Test))
    }

    fn masks_of(&mut self, span: Span, grid: &Grid, tests: StageId) -> Flow<StageId> {
        let new_vars = || {
            let mut vars = Self::plain_vars(grid.sides.len());
            vars[0] = Var::index("word");
            vars
        };
        let masks = self.define_as(span, "list.mask", new_vars(), &[Expr::zero(WORD)])?;

        let (vars, x) = (new_vars(), Var::index("x"));
        let domain = |(dim, &var): (usize, &Var)| UpdateLoop {
            var,
            range: LoopRange::Domain(dim),
        };
        let mut loops: Vec<_> = vars.iter().enumerate().rev().map(domain).collect();
        let word = Word {
            row: point_of(&vars[1..]),
            at: vars[0].expr(),
        };
        let row = rows_and_row(grid).1;
        let first = row.start + word.at * MASK_BITS;
        loops.push(range_loop(x, first, (first + MASK_BITS).min(row.end)));
        let has_item = Expr::read(Source::Stage(tests), 0, word.coords(x.expr()), Scalar::Bool);
        let bit = Expr::int(WORD, 1) << (x.expr() - first).cast(WORD);
        let site = word.coords(word.at);
        let so_far = Expr::read(Source::Stage(masks), 0, site.clone(), WORD);
        let assignment = Assignment {
            span,
            condition: Expr::bool(true),
            site,
            values: vec![so_far | has_item.select(bit, 0)],
        };
        let updates = &mut self.pipeline.stages[masks.0].updates;
        updates.push(update(loops, assignment));
        Ok(self.with_duty(masks, Duty::Mask))
    }

    /// The stage that gives the item at each place that has one.
    pub(super) fn items_of(&mut self, span: Span, grid: &Grid, blank: &Value) -> Flow<StageId> {
        let items = self.define_over(span, "list.item", grid, &mut |this, point| {
            let (chosen, mut candidates) = (this.state.cell(blank.clone()), Vec::new());
            (grid.visit)(this, point, &mut |this, item| {
                candidates.push(completed(&item, blank));
                this.state.replace(&chosen, completed(&item, blank));
                Ok(())
            })?;
            // The tests are known to hold here, and each read has its own guard. Making the tests
            // again would need all that they read once more.
            Ok(match &candidates[..] {
                [only] => only.clone(),
                _ => chosen.get(),
            })
        })?;
        Ok(self.with_duty(items, Duty::Item))
    }

    /// Gives the stage of a returned list the updates that append one part of each item.
    pub(super) fn gather(
        &mut self,
        list: StageId,
        tally: &Tally,
        items: &[StageId],
        blank: &Value,
        part_of: &dyn Fn(&mut Self, &Value) -> Vec<Expr>,
    ) {
        for (number, (masked, &items)) in tally.grids.iter().zip(items).enumerate() {
            let (mut loops, word) = masked.each_word();
            let (row, mask) = (rows_and_row(&masked.grid).1, masked.mask(&word));
            let first = row.start + word.at * MASK_BITS;
            // An empty word gets an empty range. The clamps keep both ends inside the row, which
            // bounds inference cannot see for itself.
            let zeros = |end| mask.unary(end).cast(Scalar::Index).clamp(0, MASK_BITS - 1);
            let start = (first + zeros(UnOp::TrailingZeros)).min(row.end - 1);
            let end = (first + MASK_BITS - zeros(UnOp::LeadingZeros)).min(row.end);
            let x = Var::index("x");
            loops.push(range_loop(x, start, end));

            let bit = Expr::int(WORD, 1) << (x.expr() - first).cast(WORD);
            let mut components = 0..;
            let item = blank.map(&mut |zero| {
                let (component, coords) = (components.next().unwrap_or(0), word.coords(x.expr()));
                Expr::read(Source::Stage(items), component, coords, zero.scalar())
            });
            let mut values = part_of(self, &item);
            values.push(tally.items_under(number, &word, bit - 1));
            let stage = &mut self.pipeline.stages[list.0];
            let assignment = Assignment {
                span: stage.span,
                condition: (mask & bit).differs(0),
                site: Vec::new(),
                values,
            };
            stage.updates.push(update(loops, assignment));
        }
    }
}

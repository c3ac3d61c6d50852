//! `zip`, where one side has effects or is used again.
//!
//! `it.by_ref().zip(0..2)` takes a third item from `it` before it finds that the range has run out. But
//! `std` skips that step for the types whose length it trusts, and this follows it there too.

use super::adapters::{Adapter, Drive, INNER, ITEMS_IN_EACH};
use super::loops::{Purpose, Sink};
use super::places::{Place, is_reference};
use super::runs::Ends;
use super::value::Value;
use super::{Evaluator, Flow};
use halide_ir::Expr;
use halide_manifest::diagnostic::Span;

/// When `std` reaches an iterator's items by index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Never,
    /// It owns an array, which only `fold` indexes.
    Owned,
    Indexed,
}

/// What `std` knows of an iterator's type.
#[derive(Clone, Copy)]
struct Trust {
    has_length: bool,
    access: Access,
}

impl Trust {
    const NOTHING: Trust = Trust {
        has_length: false,
        access: Access::Never,
    };
    const LENGTH: Trust = Trust {
        has_length: true,
        access: Access::Never,
    };

    fn and(self, other: Trust) -> Trust {
        Trust {
            has_length: self.has_length && other.has_length,
            access: self.access.min(other.access),
        }
    }
}

impl Evaluator<'_> {
    pub(super) fn has_trusted_length(&mut self, span: Span, items: &Value) -> Flow<bool> {
        Ok(self.trust(span, items)?.has_length)
    }

    fn trust(&mut self, span: Span, items: &Value) -> Flow<Trust> {
        let (adapter, parts) = match items {
            Value::Range(range) if range.inclusive || range.end.is_none() => {
                return Ok(Trust::LENGTH);
            }
            Value::Range(_) => {
                return Ok(Trust {
                    access: Access::Indexed,
                    ..Trust::LENGTH
                });
            }
            Value::Iter(Adapter::Listing(access), _) => {
                return Ok(Trust {
                    access: *access,
                    ..Trust::LENGTH
                });
            }
            Value::Iter(Adapter::Optional, _) => return Ok(Trust::LENGTH),
            Value::Iter(adapter, parts) => (*adapter, parts),
            _ if is_reference(items) => {
                let items = self.behind(span, items.clone())?;
                return Ok(self.trust(span, &items)?.and(Trust::LENGTH));
            }
            Value::Either(_, arms) => return self.trust(span, &arms[0]),
            _ => return Ok(Trust::NOTHING),
        };
        let inner = self.trust(span, &parts[INNER])?;
        let has_length = inner.access == Access::Indexed;
        Ok(match adapter {
            Adapter::Map | Adapter::Enumerate | Adapter::Fuse => inner,
            Adapter::Flatten if parts[ITEMS_IN_EACH].as_scalar().is_some() => {
                inner.and(Trust::LENGTH)
            }
            Adapter::Skip => Trust {
                has_length,
                ..inner
            },
            Adapter::StepBy => Trust {
                has_length,
                ..Trust::NOTHING
            },
            Adapter::Rev | Adapter::Take | Adapter::Peekable => inner.and(Trust::LENGTH),
            Adapter::Zip => inner.and(self.trust(span, &parts[1])?),
            Adapter::Chain => inner.and(self.trust(span, &parts[1])?).and(Trust::LENGTH),
            _ => Trust::NOTHING,
        })
    }

    pub(super) fn drive_zip(&mut self, place: &Place, drive: &Drive, sink: Sink) -> Flow<()> {
        let (span, sides) = (drive.purpose.span, [place.field(0), place.field(1)]);
        let [a, b] = [self.load(span, &sides[0])?, self.load(span, &sides[1])?];
        let pulling = Drive {
            is_kept: true,
            purpose: Purpose {
                updates: false,
                ..drive.purpose
            },
            ..drive.clone()
        };
        let trust = self.trust(span, &a)?.and(self.trust(span, &b)?);
        if drive.backward {
            let length = self.length_of(span, place)?;
            let trims = self
                .algebra
                .tidy(Expr::bool(trust.access != Access::Indexed).or(length.differs(0)));
            self.when(span, trims, &mut |this| this.trim(&sides, &pulling))?;
        }
        // Rust takes an item from the first before it finds that the second has run out, unless it can
        // see that coming. Where nothing could tell, the other side leads, since this one may have no end.
        let is_unseen = !drive.is_kept
            && !a.has_effects()
            && self.as_run(span, &a, false, Ends::Wrapping)?.is_some();
        let is_folded = !drive.is_kept && !drive.backward && drive.stops.is_empty();
        let looks_ahead = is_unseen || trust.access == Access::Indexed;
        let may_look = is_folded && (trust.has_length || trust.access == Access::Owned);
        let (leader, follower) = (
            &sides[usize::from(is_unseen)],
            &sides[usize::from(!is_unseen)],
        );
        // An iterator's state is not whole while it runs, so the pairs are counted down from here.
        let pairs_left = match looks_ahead || may_look {
            true => {
                let length = self.length_of(span, if is_unseen { follower } else { place })?;
                Some(self.temporary(length.into()))
            }
            false => None,
        };
        let is_empty = |this: &mut Evaluator| -> Flow<Expr> {
            let Some(pairs_left) = &pairs_left else {
                return Ok(Expr::bool(false));
            };
            let mut looks = Expr::bool(true);
            for left in drive.pulled_first.iter().filter(|_| !looks_ahead) {
                looks = looks.and(this.scalar_at(span, left)?.equals(0));
            }
            Ok(looks.and(this.scalar_at(span, pairs_left)?.equals(0)))
        };
        let is_over = is_empty(self).map(|is_empty| self.flag(is_empty))?;
        let leading = Drive {
            is_kept: drive.backward || !is_unseen,
            ..drive.until(&is_over)
        };
        self.drive_at(leader, &leading, &mut |this, first| {
            let next = this.pull(follower, &pulling)?;
            let (present, second) = next.content().unwrap_or((Expr::bool(false), &Value::Unset));
            let pair = if is_unseen {
                [second, &first]
            } else {
                [&first, second]
            };
            this.when(span, present, &mut |this| {
                sink(this, Value::tuple(pair.map(Value::clone).into()))
            })?;
            if let Some(pairs_left) = &pairs_left {
                let before = this.scalar_at(span, pairs_left)?;
                this.put(span, pairs_left, before - 1)?;
            }
            let is_empty = is_empty(this)?;
            this.set(&is_over, is_empty.or(!present));
            Ok(())
        })?;
        // From the back, the step that finds the end asks both sides, and an inner `zip` can then take an item.
        if drive.backward && trust.access != Access::Indexed && b.has_effects() {
            let has_run_out = self.goes_on(span, &drive.stops)?;
            self.when(span, has_run_out, &mut |this| {
                this.pull(&sides[1], &pulling).map(drop)
            })?;
        }
        Ok(())
    }

    /// Drops items from the back of the longer of two iterators.
    fn trim(&mut self, sides: &[Place; 2], drive: &Drive) -> Flow<()> {
        let span = drive.purpose.span;
        let lengths = [
            self.length_of(span, &sides[0])?,
            self.length_of(span, &sides[1])?,
        ];
        sides.iter().zip(lengths).try_for_each(|(side, length)| {
            let excess = self.algebra.tidy(length - lengths[0].min(lengths[1]));
            let excess = self.temporary(excess.into());
            self.taking(
                &excess,
                &drive.dropping(),
                &mut |_, _| Ok(()),
                &mut |this, drive, sink| this.drive_at(side, drive, sink),
            )
        })
    }
}

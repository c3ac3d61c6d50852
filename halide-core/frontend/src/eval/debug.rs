//! `dbg!`. The IR has no effects, so a print rides on the value that is being defined around it.

use super::value::Value;
use super::{Context, Evaluator, Flow};
use crate::ast::Node;
use halide_ir::{Callee, Expr, Fold, Kind, Scalar, Set, Source};
use halide_manifest::diagnostic::Span;
use halide_manifest::refuse;

/// What rides on the next value that is defined.
#[derive(Clone)]
pub enum Rider {
    Print(Print),
    /// A read, or a loop with reads, that the entry checks must see even if nothing uses its value.
    Touch(Expr),
}

#[derive(Clone)]
pub struct Print {
    line: u32,
    reached: Expr,
    message: Message,
}

/// Values, with a text before each and one after the last.
#[derive(Clone)]
struct Message {
    texts: Vec<String>,
    values: Vec<Expr>,
}

impl Message {
    fn new(text: String) -> Message {
        Message {
            texts: vec![text],
            values: Vec::new(),
        }
    }

    fn text(&mut self, text: &str) {
        self.texts
            .last_mut()
            .into_iter()
            .for_each(|last| last.push_str(text));
    }

    fn value(&mut self, value: Expr) {
        self.values.push(match value.scalar() {
            Scalar::Index => value.cast(Scalar::I32),
            half if half.is_half() => value.cast(Scalar::F32),
            _ => value,
        });
        self.texts.push(String::new());
    }

    /// Says whether the value is one that can be shown.
    fn show(&mut self, value: &Value) -> bool {
        let (open, parts, close) = match value {
            Value::Scalar(scalar) => {
                self.value(*scalar);
                return true;
            }
            Value::Tuple(parts) => ("(", parts, ")"),
            Value::Array(parts) => ("[", parts, "]"),
            _ => return false,
        };
        self.text(open);
        let is_shown = parts.iter().enumerate().all(|(place, part)| {
            self.text(if place == 0 { "" } else { ", " });
            self.show(part)
        });
        self.text(close);
        is_shown
    }
}

impl Evaluator<'_> {
    pub(super) fn debug(&mut self, span: Span, node: &Node, text: &str) -> Flow<Value> {
        if matches!(self.context, Context::Stages | Context::BuildTime) {
            refuse!(
                span,
                "`dbg!` prints as a stage is computed: move it into a stage or an update"
            );
        }
        let (value, mut message) = (self.eval(node)?, Message::new(format!("{text} = ")));
        if !message.show(&self.behind(span, value.clone())?) {
            refuse!(
                span,
                "`dbg!` prints numbers and `bool`s, and arrays and tuples of them"
            );
        }
        let (line, reached) = (span.start.line, self.all_hold(&self.state.tests()));
        self.prints.push(Rider::Print(Print {
            line,
            reached,
            message,
        }));
        Ok(value)
    }

    pub(super) fn touch(&mut self, read: Expr) {
        self.prints.push(Rider::Touch(read));
    }

    /// Has one of `values` carry the touches from `first` on. The prints among them are dropped.
    pub(super) fn touch_with(&mut self, first: usize, values: &mut [Expr]) {
        let riders = self.prints.split_off(first.min(self.prints.len()));
        let is_touch = |rider: &Rider| matches!(rider, Rider::Touch(_));
        self.prints.extend(riders.into_iter().filter(is_touch));
        self.print_with(first, &[], values);
    }

    /// Has one of `values` make the prints from `first` on, each with the coordinates of `point`.
    pub(super) fn print_with(&mut self, first: usize, point: &[Expr], values: &mut [Expr]) {
        let mut riders = self.prints.split_off(first.min(self.prints.len()));
        if riders.is_empty() {
            return;
        }
        let mut places = Set::default();
        for value in values.iter() {
            value.walk(&mut |node| {
                places.extend(Touched::by(node));
                node.has_reads()
            });
        }
        riders.retain(|rider| match *rider {
            Rider::Touch(read) => Touched::by(read).is_some_and(|place| places.insert(place)),
            Rider::Print(_) => true,
        });
        let Some(carrier) = values.iter_mut().find(|it| !it.ty().is_vector()) else {
            return;
        };
        *carrier = riders.into_iter().fold(*carrier, |value, rider| {
            let print = match rider {
                Rider::Print(print) => print,
                Rider::Touch(read) => return value.touching(read),
            };
            let mut message =
                Message::new(format!("[{}, line {}] ", self.pipeline.name, print.line));
            if !point.is_empty() {
                message.text("at ");
                message.show(&Value::tuple(
                    point.iter().map(|&coord| coord.into()).collect::<Vec<_>>(),
                ));
                message.text(": ");
            }
            message.text(&print.message.texts[0]);
            message.texts.extend_from_slice(&print.message.texts[1..]);
            let callee = Callee::Print {
                texts: message.texts,
            };
            let operands = [
                vec![value, print.reached],
                message.values,
                print.message.values,
            ];
            Expr::new(Kind::Call(callee, operands.concat()), value.ty())
        });
    }
}

/// What all the components of one read, or all the results of one loop, have in common.
#[derive(PartialEq, Eq, Hash)]
enum Touched {
    /// With its coordinates and its guard.
    Point(Source, &'static [Expr], Expr),
    Loop(&'static Fold),
}

impl Touched {
    fn by(node: Expr) -> Option<Touched> {
        match node.kind() {
            Kind::Read(read) => Some(Touched::Point(read.source, &read.coords, read.guard)),
            Kind::Fold(fold, _) => Some(Touched::Loop(fold)),
            _ => None,
        }
    }
}

//! The holes that no rule fills: they declare variables, find them, and draw types.

use super::expand::{Frame, Generator};
use super::grammar::{GRAMMAR, Rule};
use super::scope::{Access, Variable};
use super::term::{Bindings, FLOATS, SIGNED, Sort, Term, UNSIGNED};
use std::rc::Rc;

/// A variable, or a part of one.
struct Place {
    /// Its position in the scope.
    variable: usize,
    /// The types that it passes through, from the variable's to its own.
    path: Vec<Term>,
}

impl Place {
    fn ty(&self) -> &Term {
        self.path.last().expect("a path starts at a variable")
    }
}

impl Generator {
    pub fn builtin(&mut self, name: &str, arguments: &[Term], frame: &mut Frame) -> Option<String> {
        match (name, arguments) {
            ("var", [ty]) => return self.use_place(ty, Access::Read, frame),
            ("place", [ty]) => return self.use_place(ty, Access::Write, frame),
            ("view" | "lend", [ty]) => {
                let logged = self.borrows.log.len();
                let access = if name == "view" {
                    Access::Read
                } else {
                    Access::Write
                };
                let text = self.use_place(ty, access, frame)?;
                self.borrows.hold_since(logged);
                return Some(text);
            }
            ("num", [least, most]) => {
                let range = self.number(least, frame)..=self.number(most, frame);
                return Some(self.rng.u64(range).to_string());
            }
            ("below", [end]) => {
                let end = self.number(end, frame);
                return Some(self.rng.u64(..end).to_string());
            }
            ("name", []) => return Some(self.name_that_may_shadow()),
            ("all", []) => {
                let latest = self.scope.latest.clone();
                return self.digest(|variable| latest.contains(&variable.id));
            }
            ("everything", []) => return self.digest(|variable| variable.is_mutable),
            ("like", [ty]) => drop(self.find_place(ty, Access::Write, frame)?),
            ("has" | "has_mut", [text, ty]) => {
                let (text, ty) = (self.resolve(text, frame), self.resolve(ty, frame));
                let variable = self.variable(text.name(), ty, name == "has_mut");
                match frame.is_pattern {
                    true => self.pending.push(variable),
                    false => self.scope.declare(variable),
                }
            }
            ("bind", []) => self.bind(),
            ("closure", []) => {
                self.scope.enter_closure();
                self.bind();
            }
            ("moved", []) => {
                self.scope.enter_move_closure(&self.borrows, || {
                    self.last_id += 1;
                    self.last_id
                });
                self.bind();
            }
            ("frozen", []) => self.scope.freeze(),
            ("hold", []) => self.borrows.hold_since(frame.logged),
            _ => panic!(
                "there is no hole `@{name}` with {} arguments",
                arguments.len()
            ),
        }
        Some(String::new())
    }

    pub fn variable(&mut self, text: &str, ty: Term, is_mutable: bool) -> Variable {
        Variable {
            id: self.new_id(),
            text: text.to_owned(),
            ty,
            is_mutable,
            is_captured: false,
            copied_from: None,
        }
    }

    fn bind(&mut self) {
        self.scope.latest = Rc::new(self.pending.iter().map(|variable| variable.id).collect());
        for variable in std::mem::take(&mut self.pending) {
            self.scope.declare(variable);
        }
    }

    /// No template spells out an argument's name or one from here, so those are safe to shadow.
    fn name_that_may_shadow(&mut self) -> String {
        const PREFIX: &str = "n_";
        let is_free = |name: &&str| {
            (name.len() == 1 || name.starts_with(PREFIX))
                && self.pending.iter().all(|bound| bound.name() != *name)
        };
        let names: Vec<_> = self
            .scope
            .variables
            .iter()
            .map(Variable::name)
            .filter(is_free)
            .collect();
        match self.rng.choice(names).filter(|_| self.rng.u32(..5) == 0) {
            Some(name) => name.to_owned(),
            None => format!("{PREFIX}{}", self.new_id()),
        }
    }

    fn number(&mut self, term: &Term, frame: &mut Frame) -> u64 {
        self.resolve(term, frame)
            .name()
            .parse()
            .expect("it is a number")
    }

    /// An `i64` that depends on every part of each chosen variable that can be read.
    fn digest(&mut self, is_chosen: impl Fn(&Variable) -> bool) -> Option<String> {
        let mut terms = Vec::new();
        for variable in self.scope.variables.clone().iter() {
            let has_value = Sort::Value.admits(&variable.ty) || variable.ty.name() == "_Sink";
            if has_value && is_chosen(variable) && self.borrows.allow(variable, Access::Read) {
                self.borrows.record(variable, Access::Read);
                let text = if variable.text.starts_with('*') {
                    format!("({})", variable.text)
                } else {
                    variable.text.clone()
                };
                let digest = self.fill("digest", &[Term::named(text), variable.ty.clone()], 0.0)?;
                // Odd factors lose no bits, and unequal ones tell the variables apart.
                terms.push(match terms.len() {
                    0 => digest,
                    count => format!("({digest}) * {}", 1000 * count * count + 3),
                });
            }
        }
        Some(if terms.is_empty() {
            "0i64".to_owned()
        } else {
            terms.join(" + ")
        })
    }

    fn places(&self, access: Access) -> Vec<Place> {
        let variables = self.scope.variables.iter().enumerate();
        let usable = variables.filter(|(_, variable)| self.borrows.allow(variable, access));
        let mut places: Vec<_> = usable
            .map(|(variable, it)| Place {
                variable,
                path: vec![it.ty.clone()],
            })
            .collect();
        let mut next = 0;
        while let Some(place) = places.get(next) {
            let part = |rule: &Rule| {
                let mut bindings = Bindings::new();
                rule.head[0].matches(place.ty(), &mut bindings).then(|| {
                    let part = rule.head[1].substitute(&mut |letter| bindings[&letter].clone());
                    Place {
                        variable: place.variable,
                        path: [&place.path[..], &[part]].concat(),
                    }
                })
            };
            let is_scalar = place.ty().name().starts_with(char::is_lowercase);
            let rules = if is_scalar {
                &[][..]
            } else {
                &GRAMMAR.categories["field"].rules
            };
            let parts: Vec<_> = rules.iter().filter_map(part).collect();
            places.extend(parts);
            next += 1;
        }
        places
    }

    /// Binds the variables in `ty` to suit the place. Variables that were declared late are the
    /// likeliest, since the rule that declared one is usually about it.
    fn find_place(&mut self, ty: &Term, access: Access, frame: &mut Frame) -> Option<Place> {
        let mut places = self.places(access);
        places.retain(|place| ty.matches(place.ty(), &mut frame.bindings.clone()));
        places.sort_by_key(|place| place.variable);
        let last = places.len().checked_sub(1)?;
        let place = places.swap_remove(self.rng.usize(..=last).max(self.rng.usize(..=last)));
        ty.matches(place.ty(), &mut frame.bindings);
        Some(place)
    }

    fn use_place(&mut self, ty: &Term, access: Access, frame: &mut Frame) -> Option<String> {
        let place = self.find_place(ty, access, frame)?;
        let variable = self.scope.variables[place.variable].clone();
        self.borrows.record(&variable, access);
        let mut text = variable.text.clone();
        if text.starts_with('*') && place.path.len() > 1 {
            text = if self.rng.bool() {
                variable.name().to_owned()
            } else {
                format!("({text})")
            };
        }
        for step in place.path.windows(2) {
            text += &self.fill("field", step, 0.0)?;
        }
        Some(text)
    }

    /// Replaces the variables in a term, and draws those that have no value yet.
    pub fn resolve(&mut self, term: &Term, frame: &mut Frame) -> Term {
        let bindings = &mut frame.bindings;
        term.substitute(&mut |letter| {
            bindings
                .entry(letter)
                .or_insert_with(|| self.draw(Sort::of(letter), 0))
                .clone()
        })
    }

    /// A few types come up again and again in one body, so that holes find variables that fit.
    fn draw(&mut self, sort: Sort, depth: u32) -> Term {
        loop {
            let roll = self.rng.u32(..100);
            let term = match sort {
                Sort::Length => Term::named(self.rng.u32(2..=4)),
                Sort::Float => Term::named(FLOATS[usize::from(roll < 30)]),
                Sort::Value | Sort::Ordered if depth == 0 && roll < 25 => {
                    let places = self.places(Access::Write);
                    let Some(place) = self.rng.choice(&places) else {
                        continue;
                    };
                    place.ty().clone()
                }
                Sort::Value | Sort::Ordered if roll < [55, 20, 0][depth as usize] => {
                    let rules = GRAMMAR.categories["type"].rules.iter();
                    let rules: Vec<_> = rules.filter(|rule| self.enabled[rule.family]).collect();
                    let rule = rules[self.choose(&rules)];
                    rule.head[0].substitute(&mut |letter| self.draw(Sort::of(letter), depth + 1))
                }
                Sort::Anything => {
                    panic!("a variable that can be anything must be bound by a rule's head")
                }
                _ => Term::named(match self.rng.u32(..100) {
                    0..50 => "i32",
                    50..92 => self.second_integer,
                    _ => any_integer(&mut self.rng),
                }),
            };
            if sort.admits(&term) {
                return term;
            }
        }
    }
}

pub fn any_integer(rng: &mut fastrand::Rng) -> &'static str {
    let types = if rng.bool() { SIGNED } else { UNSIGNED };
    types[rng.usize(..types.len())]
}

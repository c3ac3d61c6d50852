//! A work item, which is the host's thread or one of a kernel's, and the step that it takes.

use super::code::{Code, Instruction, Operation, Part, Register};
use super::frames::Touch;
use super::lanes::Lane;
use super::{FaultKind, Stop, Value};
use halide_ir::{Callee, Expr, Kind, Stmt, StoreMode};

#[derive(Clone)]
pub(super) struct Item {
    pub registers: Vec<Lane>,
    /// The next instruction.
    pub position: usize,
    /// The index or the coordinates of the access that is being made.
    point: Vec<i64>,
    /// The access at which the last step failed, if it failed at one.
    pub failed_at: Option<Touch>,
}

/// What a work item runs in.
pub(super) trait World {
    /// Takes so many operations from the budget.
    fn spend(&mut self, lanes: usize) -> Result<(), Stop>;
    fn load(&mut self, site: &Site) -> Result<Lane, Stop>;
    fn store(&mut self, site: &Site, lane: Lane, mode: StoreMode) -> Result<(), Stop>;
    /// Tells of a decision of the `If` or the loop at `position`.
    fn turn(&mut self, position: usize, turn: Turn);
}

#[derive(Clone, Copy)]
pub(super) enum Turn {
    /// An `If` picks a block, or a loop has no iterations.
    Branch(bool),
    Iteration {
        index: i64,
        is_first: bool,
    },
    /// A loop's last iteration is over.
    Exit,
}

/// One lane of an access.
pub(super) struct Site<'a> {
    pub position: usize,
    /// The number of the operation in its instruction. A store comes after them all.
    pub operation: usize,
    pub lane: usize,
    pub slot: usize,
    /// The load, or the value that is stored.
    pub expr: Expr,
    pub point: &'a [i64],
    /// Whether `point` is the coordinates of a stage rather than an index.
    pub is_point: bool,
    /// What lane 0 should be aligned to, in bytes.
    pub alignment: i64,
}

impl Site<'_> {
    pub fn touch(&self, code: &Code, is_store: bool) -> Touch {
        Touch {
            name: code.names[self.slot],
            place: self.point.to_vec(),
            lane: self.lane,
            is_store,
        }
    }
}

impl Item {
    pub fn new(registers: Vec<Lane>) -> Item {
        Item {
            registers,
            position: 0,
            point: Vec::new(),
            failed_at: None,
        }
    }

    /// Runs one instruction, and returns true. Of one that the host and a kernel do not run alike,
    /// it only computes the operands, and stays there.
    pub fn step(&mut self, code: &Code, world: &mut impl World) -> Result<bool, Stop> {
        let instruction = &code.instructions[self.position];
        let (operations, operands) = (&instruction.operations[..], &instruction.operands[..]);
        let mut number = 0;
        while number < operations.len() {
            self.operate(code, number, &operations[number], world)?;
            number += 1;
        }
        let mut next = self.position + 1;
        match (instruction.stmt, instruction.part) {
            (_, Part::Else) => next = instruction.target,
            (Stmt::Let(..), _) => {
                let Register { first, lanes } = operands[0];
                self.registers
                    .copy_within(first..first + lanes, instruction.bound.first);
            }
            (Stmt::Store(store), _) => {
                for lane in 0..operands[0].lanes {
                    if self.used(operands[2], lane, "a mask")?.is_true() {
                        self.aim(&operands[..1], lane)?;
                        let value = operands[1].get(&self.registers, lane);
                        let site = self.store_site(instruction, 0, lane, store.value);
                        if let Err(stop) = world.store(&site, value, store.mode) {
                            self.failed_at = Some(site.touch(code, true));
                            return Err(stop);
                        }
                    }
                }
            }
            (
                Stmt::Provide {
                    site, values, mode, ..
                },
                _,
            ) => {
                self.aim(&operands[..site.len()], 0)?;
                for (component, &expr) in values.iter().enumerate() {
                    let value = operands[site.len() + component].get(&self.registers, 0);
                    let site = self.store_site(instruction, component, 0, expr);
                    world.store(&site, value, *mode)?;
                }
            }
            (Stmt::If { .. }, _) => {
                let holds = self.used(operands[0], 0, "a condition")?.is_true();
                world.turn(self.position, Turn::Branch(holds));
                if !holds {
                    next = instruction.target;
                }
            }
            (Stmt::For(_) | Stmt::Parallel(..), Part::Begin) => {
                next = self.enter_loop(instruction, world)?;
            }
            (Stmt::For(_) | Stmt::Parallel(..), _) => {
                let (start, begin) = (instruction.target, &code.instructions[instruction.target]);
                let index = self.index(begin.bound.first);
                let goes_on = match operands.first() {
                    Some(&flag) => self.used(flag, 0, "a loop's flag")?.is_true(),
                    None => true,
                };
                if !goes_on || index == self.index(begin.state + 1) {
                    world.turn(start, Turn::Exit);
                } else {
                    next = self.iterate(start, begin, index + 1, world)?;
                }
            }
            _ => return Ok(false),
        }
        self.position = next;
        Ok(true)
    }

    /// A lane, for a use that needs it to be defined.
    pub fn used(&self, register: Register, lane: usize, role: &str) -> Result<Value, Stop> {
        register.get(&self.registers, lane).used_as(role)
    }

    pub fn indices(&self, registers: &[Register], role: &str) -> Result<Vec<i64>, Stop> {
        let index = |&register: &Register| Ok(self.used(register, 0, role)?.as_index());
        registers.iter().map(index).collect()
    }

    pub fn index(&self, lane: usize) -> i64 {
        self.registers[lane].value.as_index()
    }

    pub fn set(&mut self, lane: usize, value: impl Into<Value>) {
        self.registers[lane] = value.into().into();
    }

    /// Runs an operation that does not touch memory.
    pub fn compute(&mut self, operation: &Operation) {
        let (registers, mut lane) = (&mut self.registers[..], 0);
        while lane < operation.result.lanes {
            let mut result = operation.compute(registers, lane);
            if operation.wraps {
                result.value = result.value.in_32_bits();
            }
            registers[operation.result.first + lane] = result;
            lane += 1;
        }
    }

    fn operate(
        &mut self,
        code: &Code,
        number: usize,
        operation: &Operation,
        world: &mut impl World,
    ) -> Result<(), Stop> {
        let (expr, result) = (operation.expr, operation.result);
        world.spend(result.lanes)?;
        let is_point = match expr.kind() {
            Kind::Load { .. } => false,
            Kind::Read(_) => true,
            Kind::Call(Callee::Function { symbol } | Callee::Stage { symbol, .. }, _) => {
                return Err(Stop::outside(symbol));
            }
            _ => {
                self.compute(operation);
                return Ok(());
            }
        };
        let (place, mask) = operation.operands.split_at(operation.operands.len() - 1);
        for lane in 0..result.lanes {
            let is_on = self.used(mask[0], lane, "a mask")?.is_true();
            self.registers[result.first + lane] = if is_on {
                self.aim(place, lane)?;
                let site = Site {
                    position: self.position,
                    operation: number,
                    lane,
                    slot: operation.slot,
                    expr,
                    point: &self.point,
                    is_point,
                    alignment: operation.alignment,
                };
                match world.load(&site) {
                    Ok(lane) => lane,
                    Err(stop) => {
                        self.failed_at = Some(site.touch(code, false));
                        return Err(stop);
                    }
                }
            } else {
                Value::default().into()
            };
        }
        Ok(())
    }

    /// Sets the place of the next access.
    fn aim(&mut self, registers: &[Register], lane: usize) -> Result<(), Stop> {
        self.point.clear();
        for &register in registers {
            let index = self.used(register, lane, "an index")?.as_index();
            self.point.push(index);
        }
        Ok(())
    }

    fn store_site(&self, of: &Instruction, component: usize, lane: usize, expr: Expr) -> Site<'_> {
        Site {
            position: self.position,
            operation: of.operations.len(),
            lane,
            slot: of.slots[component],
            expr,
            point: &self.point,
            is_point: matches!(of.stmt, Stmt::Provide { .. }),
            alignment: of.alignment,
        }
    }

    /// Returns the next position, as [`Item::iterate`] does.
    fn enter_loop(&mut self, begin: &Instruction, world: &mut impl World) -> Result<usize, Stop> {
        let extent = self.used(begin.operands[1], 0, "a loop's extent")?;
        if extent.as_index() < 1 {
            world.turn(self.position, Turn::Branch(false));
            return Ok(begin.target);
        }
        let min = self.used(begin.operands[0], 0, "a loop's start")?;
        let Some(end) = min.as_index().checked_add(extent.as_index()) else {
            return Err(Stop::fault(FaultKind::Overflow, "a loop's end overflows"));
        };
        self.set(begin.state, min);
        self.set(begin.state + 1, end - 1);
        self.iterate(self.position, begin, min.as_index(), world)
    }

    fn iterate(
        &mut self,
        start: usize,
        begin: &Instruction,
        index: i64,
        world: &mut impl World,
    ) -> Result<usize, Stop> {
        world.spend(1)?;
        self.set(begin.bound.first, index);
        let is_first = index == self.index(begin.state);
        world.turn(start, Turn::Iteration { index, is_first });
        Ok(start + 1)
    }
}

//! The interpreter of lowered functions.

use super::code::Code;
use super::host::Host;
use super::item::Item;
use super::lanes::Lane;
use super::memory::{Role, Storage};
use super::mirror::Mirror;
use super::report::Monitor;
use super::{Arg, Array, Counters, FaultKind, Observer, Stop, Watchers, malformed};
use halide_ir::{Function, Map, Parameter};

/// Runs a [`Function`] as it stands after any pass, kernels included, and objects to a broken rule.
///
/// It checks bounds, lifetimes, uses of undefined values, races, barriers, assumptions and overflow.
/// Both arms of a select are evaluated. Parallel and vectorised loops run in order.
#[derive(Clone, Debug)]
pub struct Interpreter {
    /// What [`Stmt::ThreadCount`](halide_ir::Stmt::ThreadCount) gives.
    pub threads: i64,
    /// False for a program that waives races.
    pub check_races: bool,
    /// Whether to look for more faults after the first, as far as the run can go on.
    pub keeps_going: bool,
    /// The most lanes that a run may compute and allocate.
    pub budget: u64,
    /// The most scalars that the buffers of a run may hold at once.
    pub most_scalars: usize,
    /// How many threads run a kernel's blocks. If there are several, kernels have no budget.
    pub workers: usize,
    /// What [`Stmt::Memoize`](halide_ir::Stmt::Memoize) remembers, from one run to the next.
    pub(super) cache: Map<Vec<u8>, Vec<Lane>>,
}

impl Default for Interpreter {
    fn default() -> Self {
        Interpreter {
            threads: 3,
            check_races: true,
            keeps_going: false,
            budget: u64::MAX,
            most_scalars: 1 << 25,
            workers: 1,
            cache: Map::default(),
        }
    }
}

impl Interpreter {
    /// Runs a function on one argument for each of its parameters, and fills the outputs.
    pub fn run(&mut self, function: &Function, arguments: &mut [Arg]) -> Result<(), Stop> {
        self.observe(function, arguments, &mut ())
    }

    pub fn count(&mut self, function: &Function, arguments: &mut [Arg]) -> Result<Counters, Stop> {
        let mut counters = Counters::default();
        self.observe(function, arguments, &mut counters)?;
        Ok(counters)
    }

    pub fn observe(
        &mut self,
        function: &Function,
        arguments: &mut [Arg],
        observer: &mut dyn Observer,
    ) -> Result<(), Stop> {
        let watchers = Watchers {
            observer,
            debugger: None,
            reports: &mut Vec::new(),
        };
        self.watch(function, arguments, watchers)
    }

    pub fn watch(
        &mut self,
        function: &Function,
        arguments: &mut [Arg],
        watchers: Watchers,
    ) -> Result<(), Stop> {
        let spans = arguments.iter().filter_map(Arg::array).map(Array::span);
        self.afford(spans.map(|span| (span.end - span.start) as usize).sum())?;
        let code = Code::of_function(function)?;
        let mut item = Item::new(code.registers.clone());
        let memory = bind(function, &code, arguments, &mut item)?;
        let monitor = Monitor::new(self, watchers);
        let mut host = Host::new(self, monitor, (function, &code), memory);
        let mut result = host.run(item);
        let arrays = arguments.iter_mut().filter_map(|argument| match argument {
            Arg::Buffer(array) => Some(array),
            Arg::Scalars(_) | Arg::List(..) => None,
        });
        for (array, storage) in arrays.zip(&host.memory) {
            if storage.role == Role::Output {
                result = result.and(copy_out(storage, array));
            }
        }
        for (argument, scalars) in host.delivered {
            match arguments.get_mut(argument) {
                Some(Arg::List(_, list)) => *list = scalars,
                _ => return Err(malformed(format!("argument {argument} is not a list"))),
            }
        }
        result
    }

    pub fn afford(&self, scalars: usize) -> Result<(), Stop> {
        (scalars <= self.most_scalars)
            .then_some(())
            .ok_or(Stop::OverBudget)
    }
}

/// Gives the parameters their values, and returns the memory of the first slots.
fn bind(
    function: &Function,
    code: &Code,
    arguments: &[Arg],
    item: &mut Item,
) -> Result<Vec<Storage<'static>>, Stop> {
    if function.parameters.len() != arguments.len() {
        let count = function.parameters.len();
        return Err(malformed(format!("{count} arguments are needed")));
    }
    let mut memory = Vec::new();
    for (place, pair) in function.parameters.iter().zip(arguments).enumerate() {
        match pair {
            (Parameter::Scalars(vars), Arg::Scalars(values)) if vars.len() == values.len() => {
                for (&var, &value) in vars.iter().zip(values) {
                    item.set(code.lane_of(var), value);
                }
            }
            (
                Parameter::Buffer {
                    buffer,
                    dims,
                    spacing,
                    written,
                },
                Arg::Buffer(array),
            ) if dims.len() == array.axes.len() && buffer.element() == array.scalar => {
                array.check_inside_whole(place)?;
                for (var, value) in array.bindings(dims, spacing) {
                    item.set(code.lane_of(var), value);
                }
                let role = [Role::ReadOnly, Role::Output][usize::from(*written)];
                memory.push(Storage {
                    mirror: (!function.kernels.is_empty()).then(|| Mirror::new(false)),
                    ..Storage::of(buffer.name(), array, role)
                });
            }
            (Parameter::List(wanted), Arg::List(given, _)) if wanted == given => {}
            _ => return Err(malformed(format!("argument {place} has the wrong type"))),
        }
    }
    memory.extend(function.constants.iter().map(Storage::constant));
    Ok(memory)
}

/// Copies an output back, and then objects if any of it was not written.
fn copy_out(storage: &Storage, array: &mut Array) -> Result<(), Stop> {
    let mut missed = None;
    for (place, offset) in array.offsets().into_iter().enumerate() {
        let lane = storage.cells[(offset - storage.first) as usize];
        array.values[place] = lane.value;
        missed = missed.or(lane.flaw.map(|_| place));
    }
    missed.map_or(Ok(()), |place| {
        let message = format!(
            "{}{:?} is left unwritten",
            storage.name,
            array.locate(place).0
        );
        Err(Stop::fault(FaultKind::Unwritten, message))
    })
}

//! Line tables, which lead gdb and perf from each loop to its definition in the user's source.
//!
//! An object is compiled with a placeholder for each line, and [`Lines::fill_in`] writes the real
//! ones afterwards. So a pipeline that has only moved in its file is not compiled again.
//!
//! Definition `n` is compiled as line `(n + 1) * 65536`. A DWARF table holds the steps between lines,
//! so going from definition 0 to 2 is "advance by 131072", in three bytes. If their real lines are
//! 10 and 14, those bytes become a 4 that is padded to the same length, and nothing else moves.

use super::text::{Builder, Node, Unit};
use halide_ir::{Function, Map, Pipeline, Stage, StageId, Var};
use halide_manifest::diagnostic::Span;
use inkwell::memory_buffer::MemoryBuffer;
use std::ops::Range;

/// The distance between placeholders. A step this large is written in three bytes or more, and so
/// leaves room for any step between real lines.
const SPACING: i64 = 1 << 16;
/// The greatest step that three bytes hold. Later lines are shown as this one.
const LAST_LINE: i64 = (1 << 20) - 1;
/// Where the program of a DWARF 4 line table would start after an empty header: past the table's
/// length (4 bytes), its version (2) and the length of the rest of the header (4).
const HEADER_LENGTH_END: usize = 10;
const HEADER_LENGTH_START: usize = HEADER_LENGTH_END - 4;

/// The definitions of a pipeline, the function itself first.
pub struct Lines {
    spans: Vec<Span>,
    /// Each definition's file, and the first definition with the same span. This is all that the
    /// compiled code depends on, so it goes into the key of the cache.
    pub shape: Vec<(String, usize)>,
}

fn definitions(stage: &Stage) -> impl Iterator<Item = Span> {
    [stage.span]
        .into_iter()
        .chain(stage.updates.iter().map(|update| update.span))
}

impl Lines {
    pub fn of(pipeline: &Pipeline, file_name: impl Fn(Span) -> String) -> Lines {
        let spans = [pipeline.span]
            .into_iter()
            .chain(pipeline.stages.iter().flat_map(definitions));
        let (spans, mut firsts) = (Vec::from_iter(spans), Map::<Span, usize>::default());
        let shape = spans
            .iter()
            .enumerate()
            .map(|(place, &span)| (file_name(span), *firsts.entry(span).or_insert(place)));
        Lines {
            shape: shape.collect(),
            spans,
        }
    }

    /// Replaces the placeholders in a little-endian ELF object.
    pub fn fill_in(&self, object: &mut [u8]) -> Option<()> {
        let section = line_section(object)?;
        let table = &mut object[section];
        let header = u32::from_le_bytes(*table.get(HEADER_LENGTH_START..)?.first_chunk()?);
        let mut at = HEADER_LENGTH_END + header as usize;
        let (mut placeholder, mut line) = (1, 1);
        while let Some(&opcode) = table.get(at) {
            at += 1;
            // A number in LEB128 ends at the first byte whose top bit is clear.
            let last = table[at..].iter().position(|byte| byte & 0x80 == 0);
            let operand = at..at + last.unwrap_or(0) + 1;
            match opcode {
                EXTENDED => {
                    if *table.get(operand.end)? == END_SEQUENCE {
                        (placeholder, line) = (1, 1);
                    }
                    at = operand.end + read_signed(&table[operand]) as usize;
                }
                ADVANCE_LINE => {
                    placeholder += read_signed(&table[operand.clone()]);
                    let definition = usize::try_from(placeholder / SPACING - 1).ok();
                    let real = definition.and_then(|place| self.spans.get(place));
                    let real = real.map_or(0, |span| LAST_LINE.min(span.start.line.into()));
                    write_signed(&mut table[operand.clone()], real - line);
                    (line, at) = (real, operand.end);
                }
                ADVANCE_PC | SET_FILE | SET_COLUMN | SET_ISA => at = operand.end,
                FIXED_ADVANCE_PC => at += 2,
                // From the line that a sequence starts at to no line.
                FIRST_SPECIAL.. if placeholder == 1 => (placeholder, line) = (0, 0),
                _ => {}
            }
        }
        Some(())
    }
}

// The opcodes of a line table: DWARF 4, section 6.2.5.
const EXTENDED: u8 = 0;
const END_SEQUENCE: u8 = 1;
const ADVANCE_PC: u8 = 2;
const ADVANCE_LINE: u8 = 3;
const SET_FILE: u8 = 4;
const SET_COLUMN: u8 = 5;
const FIXED_ADVANCE_PC: u8 = 9;
const SET_ISA: u8 = 12;
const FIRST_SPECIAL: u8 = 13;

fn line_section(object: &[u8]) -> Option<Range<usize>> {
    crate::library::get().ok()?;
    let buffer = MemoryBuffer::create_from_memory_range_copy(object, "pipeline");
    let file = buffer.create_binary_file(None).ok()?;
    let mut sections = file.get_sections()?;
    while let Some(section) = sections.next_section() {
        if section.get_name() == Some(c".debug_line") {
            let contents = section.get_contents();
            let start = contents.as_ptr().addr() - buffer.as_slice().as_ptr().addr();
            return Some(start..start + contents.len());
        }
    }
    None
}

/// Reads a number in signed LEB128: seven bits a byte, lowest first.
fn read_signed(bytes: &[u8]) -> i64 {
    let bits = bytes
        .iter()
        .rfold(0, |bits, byte| bits << 7 | i64::from(byte & 0x7f));
    let unused = 64 - 7 * bytes.len();
    bits << unused >> unused
}

/// LEB128, padded to fill the bytes.
fn write_signed(bytes: &mut [u8], value: i64) {
    for (place, byte) in bytes.iter_mut().enumerate() {
        *byte = *byte & 0x80 | (value >> (7 * place)) as u8 & 0x7f;
    }
}

/// The placeholders of one function's stages and loops.
pub struct Locations<'a> {
    lines: &'a Lines,
    name: String,
    compile_unit: Node,
    stages: Vec<Option<usize>>,
    loops: Map<Var, usize>,
}

impl<'a> Locations<'a> {
    pub fn new(lines: &'a Lines, function: &Function, unit: &Unit) -> Self {
        let origins = &function.origins;
        let known: Map<Span, usize> = lines
            .spans
            .iter()
            .zip(&lines.shape)
            .map(|(&span, &(_, first))| (span, first))
            .collect();
        let find =
            |stage: &Stage, definition| known.get(&definitions(stage).nth(definition)?).copied();
        let nests = origins
            .nests
            .iter()
            .filter_map(|nest| Some((nest, find(&origins.stages[nest.stage.0], nest.definition)?)));
        let file = file_node(lines, 0, unit);
        let compile_unit = unit.node(format_args!(
            "distinct !DICompileUnit(language: DW_LANG_C, file: {file}, isOptimized: true, emissionKind: FullDebug)"
        ));
        unit.name_node("llvm.dbg.cu", compile_unit);
        for (flag, value) in [("Debug Info Version", 3), ("Dwarf Version", 4)] {
            unit.name_node(
                "llvm.module.flags",
                unit.node(format_args!("!{{i32 2, !\"{flag}\", i32 {value}}}")),
            );
        }
        Locations {
            lines,
            name: Unit::quoted(&origins.pipeline),
            compile_unit,
            stages: origins.stages.iter().map(|stage| find(stage, 0)).collect(),
            loops: nests
                .flat_map(|(nest, place)| nest.loops.iter().map(move |&var| (var, place)))
                .collect(),
        }
    }

    pub fn of_stage(&self, stage: StageId) -> Option<usize> {
        *self.stages.get(stage.0)?
    }

    pub fn of_loop(&self, var: Var) -> Option<usize> {
        self.loops.get(&var).copied()
    }

    /// Gives the instructions that follow a definition's place.
    pub fn apply(&self, b: &Builder<'_>, definition: usize) {
        let Locations {
            name, compile_unit, ..
        } = self;
        let unit = b.unit;
        let file = file_node(self.lines, definition, unit);
        // LLVM's lines have 32 bits.
        let line = (definition as i64 + 1) * SPACING % (1 << 31);
        let subprogram = b.subprogram.get().unwrap_or_else(|| {
            unit.node(format_args!(
                "distinct !DISubprogram(name: {name}, file: {file}, scopeLine: {line}, type: !DISubroutineType(types: !{{}}), \
                 spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: {compile_unit})"
            ))
        });
        let scope = format_args!(
            "!DILexicalBlockFile(scope: {subprogram}, file: {file}, discriminator: 0)"
        );
        b.subprogram.set(Some(subprogram));
        b.location.set(Some(
            unit.node(format_args!("!DILocation(line: {line}, scope: {scope})")),
        ));
    }
}

/// It names no folder, so that an object is the same wherever it is built.
fn file_node(lines: &Lines, definition: usize, unit: &Unit) -> Node {
    let name = Unit::quoted(&lines.shape[definition].0);
    unit.node(format_args!("!DIFile(filename: {name}, directory: \"\")"))
}

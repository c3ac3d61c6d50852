//! Line tables, which lead gdb and perf from each loop to its definition in the user's source.
//!
//! An object is compiled with a placeholder for each line, and [`Lines::fill_in`] writes the real
//! ones afterwards. So a pipeline that has only moved in its file is not compiled again.

use super::text::{Builder, Node, Unit};
use halide_ir::{Function, Map, Pipeline, Stage, StageId, Var};
use halide_manifest::diagnostic::Span;
use inkwell::memory_buffer::MemoryBuffer;
use std::ops::Range;

/// The distance between placeholders. A step this large is written in three bytes or more, and so
/// leaves room for any step between real lines.
const SPACING: i64 = 1 << 16;
const LAST_LINE: i64 = (1 << 20) - 1;

/// The definitions of a pipeline, the function itself first.
pub struct Lines {
    spans: Vec<Span>,
    /// Each one's file, and the first with the same span.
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
        // DWARF 4, section 6.2: the length, the version, and the length of the rest of the header.
        let mut at = 10 + u32::from_le_bytes(*table.get(6..)?.first_chunk()?) as usize;
        let (mut placeholder, mut line) = (1, 1);
        while let Some(&opcode) = table.get(at) {
            at += 1;
            let operand = at..at
                + table[at..]
                    .iter()
                    .position(|byte| byte & 0x80 == 0)
                    .unwrap_or(0)
                + 1;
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

/// LEB128.
fn read_signed(bytes: &[u8]) -> i64 {
    let (bits, unused) = (
        bytes
            .iter()
            .rfold(0, |bits, byte| bits << 7 | i64::from(byte & 0x7f)),
        64 - 7 * bytes.len(),
    );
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
            .map(|(&span, shape)| (span, shape.1))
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
        let (
            Locations {
                name, compile_unit, ..
            },
            unit,
        ) = (self, b.unit);
        // LLVM's lines have 32 bits.
        let (file, line) = (
            file_node(self.lines, definition, unit),
            (definition as i64 + 1) * SPACING % (1 << 31),
        );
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

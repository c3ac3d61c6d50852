//! Memory on the stack, on the heap and on a device.

use super::calls::text_part;
use super::operations::type_name;
use super::{Writer, list};
use halide_ir::{Allocation, Buffer, ErrorCode, Memory};

/// The most elements of a kernel's private array that might become registers.
const MOST_CLEARED: i64 = 1024;

impl Writer {
    pub(super) fn allocate(&mut self, allocation: &Allocation) {
        let Allocation { buffer, memory, .. } = *allocation;
        let (name, ty) = (self.buffer_name(buffer), type_name(buffer.element()));
        self.open("");
        let alias = allocation
            .alias
            .map(|(condition, other)| (self.value(condition), self.buffer_name(other)));
        let elements = allocation
            .extents
            .iter()
            .try_fold(1i64, |all, extent| all.checked_mul(extent.as_i64()?));
        // PoCL may give all threads the same copy of a pointer to a private array.
        let is_direct = self.is_opencl && alias.is_none() && !memory.is_dynamic();
        let array = match is_direct {
            true => name.clone(),
            false => format!("{name}_own"),
        };
        match (memory, elements) {
            _ if memory.is_dynamic() => self.allocate_on_heap(
                allocation,
                alias.as_ref().map_or("0", |(condition, _)| condition),
            ),
            // Spare lanes compute on unwritten values. A compiler that can see such a read may take
            // it for undefined behaviour, so the arrays that it can see through start as zeros.
            (Memory::Stack | Memory::Register, Some(elements @ ..=MOST_CLEARED))
                if self.is_opencl =>
            {
                self.line(format_args!("{ty} {array}[{}] = {{0}};", elements.max(1)))
            }
            (Memory::Stack | Memory::Register, Some(elements)) => self.line(format_args!(
                "_Alignas(64) {ty} {array}[{}];",
                elements.max(1)
            )),
            _ => self.refuse(&format!(
                "`{}` cannot be allocated in {memory:?} memory",
                buffer.name()
            )),
        }
        let choose = |other: &str, own: &str| match &alias {
            Some((condition, _)) => format!("{condition} ? {other} : {array}{own}"),
            None => format!("{array}{own}"),
        };
        let is_mirrored = matches!(memory, Memory::Device | Memory::Mirrored);
        let own = if is_mirrored { "->host" } else { "" };
        let host = choose(alias.as_ref().map_or("", |(_, other)| other), own);
        if !is_direct {
            self.line(format_args!("{ty} *const {name} = {host};"));
        }
        self.mirrored.remove(&buffer);
        if is_mirrored {
            let other = allocation.alias.map(|(_, other)| self.mirror(other));
            self.name_mirror(buffer, &choose(&other.unwrap_or_default(), ""));
        }
        if memory.is_dynamic() {
            let label = self.temporary();
            let outer = std::mem::replace(&mut self.unwind, label.clone());
            self.on_heap.insert(buffer);
            self.nested("", &allocation.body);
            self.unwind = outer;
            self.line(format_args!("{label}:"));
            self.release(buffer);
            self.on_heap.remove(&buffer);
            self.pass_on_failure();
        } else {
            self.block(&allocation.body);
        }
        self.close();
    }

    fn allocate_on_heap(&mut self, allocation: &Allocation, is_alias: &str) {
        let (buffer, count) = (allocation.buffer, allocation.extents.len());
        let (name, element) = (self.buffer_name(buffer), buffer.element());
        let extents = list(&allocation.extents, |&extent| self.value(extent));
        let extents = if count == 0 {
            "NULL".into()
        } else {
            format!("(const int64_t[]){{{extents}}}")
        };
        self.line(format_args!(
            "const size_t {name}_size = hl_size({}, {extents}, {count});",
            element.bytes()
        ));
        let (ty, service) = match allocation.memory {
            Memory::Heap => (
                type_name(element),
                format!("allocate(runtime, {name}_size)"),
            ),
            memory => {
                let on_host = u8::from(memory == Memory::Mirrored);
                let service = format!("allocate_mirror(runtime, {name}_size, {on_host})");
                ("struct hl_mirror".into(), service)
            }
        };
        self.line(format_args!("{ty} *{name}_own = NULL;"));
        self.open(format_args!("if (!{is_alias})"));
        self.open(format_args!("if (!{name}_size)"));
        self.fail(
            ErrorCode::OutOfMemory,
            vec![text_part(&format!(
                "`{}` is too large to allocate",
                buffer.name()
            ))],
        );
        self.close();
        self.line(format_args!("{name}_own = runtime->{service};"));
        self.line(format_args!(
            "if (!{name}_own) status = {};",
            ErrorCode::OutOfMemory as i32
        ));
        self.pass_on_failure();
        self.close();
    }

    pub(super) fn release(&mut self, buffer: Buffer) {
        if self.on_heap.contains(&buffer) {
            let name = self.buffer_name(buffer);
            let service = match self.mirrored.contains(&buffer) {
                true => format!("release_mirror(runtime, {name}_own)"),
                false => format!("release(runtime, {name}_own, {name}_size)"),
            };
            self.line(format_args!("if ({name}_own) runtime->{service};"));
            self.line(format_args!("{name}_own = NULL;"));
        }
    }
}

//! Memory on the stack, on the heap and on a device.
//!
//! Code that fails jumps to the label in `Generator::unwind`. Each heap allocation puts its own
//! label there for the length of its body. That block frees the memory and jumps to the label
//! before, so a failure frees every live allocation from the innermost out.

use super::{ALIGNMENT, Generator, Storage};
use crate::text::{Odds, Tag, Ty, Value};
use halide_ir::abi::{Event, Service};
use halide_ir::{Allocation, Buffer, ErrorCode, Memory, MessagePart};

/// Sizes are rounded up to this, so that even an empty allocation asks for something.
const GRANULE: u32 = 64;

/// What it takes to free an allocation.
#[derive(Clone, Copy)]
pub struct HeapBlock {
    buffer: Buffer,
    /// The slot of the pointer to free, which is null where there is none.
    owned: Value,
    bytes: Value,
    is_mirror: bool,
}

/// Another buffer that stands in for an allocation when a condition holds at run time.
#[derive(Clone, Copy)]
struct Alias {
    when: Value,
    other: Storage,
}

impl Generator<'_> {
    pub(super) fn allocate(&mut self, allocation: &Allocation) {
        let extents: Option<Vec<i64>> = allocation.extents.iter().map(|e| e.as_i64()).collect();
        let elements = extents.and_then(|extents| {
            extents
                .into_iter()
                .try_fold(1u64, |product, e| product.checked_mul(e.try_into().ok()?))
        });
        let alias = allocation.alias.map(|(when, other)| Alias {
            when: self.value(when),
            other: self.storage(other),
        });
        match (allocation.memory, elements) {
            (memory, _) if memory.is_dynamic() => self.on_heap(allocation, alias, elements),
            (Memory::Stack | Memory::Register, Some(elements)) => {
                self.on_stack(allocation, alias, elements)
            }
            (memory, _) => {
                let name = allocation.buffer.name();
                self.refuse(format!("`{name}` cannot be allocated in {memory:?} memory"));
            }
        }
    }

    fn on_stack(&mut self, allocation: &Allocation, alias: Option<Alias>, elements: u64) {
        let b = self.b;
        let bytes = elements
            .max(1)
            .saturating_mul(allocation.buffer.element().bytes().into());
        // A gather of narrow elements reads the whole 32-bit word around each.
        let bytes = bytes.next_multiple_of(4);
        let slot = b.slot(bytes, ALIGNMENT);
        b.lifetime("start", slot, bytes);
        self.within(
            allocation,
            alias,
            Storage::fresh(slot, Some(elements), b.unit.tag()),
        );
        b.lifetime("end", slot, bytes);
    }

    fn on_heap(&mut self, allocation: &Allocation, alias: Option<Alias>, elements: Option<u64>) {
        let b = self.b;
        let code = Value::i32(ErrorCode::OutOfMemory as i32);
        let (bytes, fits) = self.checked_size(allocation);
        let aliased = alias.map_or(Ty::BOOL.zero(), |alias| alias.when);
        let is_mirror = allocation.memory != Memory::Heap;
        let memory = b.choose(aliased, Odds::Mostly, |aliased| {
            if aliased {
                return Ty::POINTER.zero();
            }
            self.require(fits, code, |this| {
                let text = format!("`{}` is too large to allocate", allocation.buffer.name());
                this.report(code, &[MessagePart::Text(text)]);
            });
            let memory = if is_mirror {
                let on_host = Value::i32(allocation.memory == Memory::Mirrored);
                let service = self.service(Service::AllocateMirror);
                b.call(Ty::POINTER, service, &[self.runtime, bytes, on_host])
            } else {
                b.call_allocator(self.service(Service::Allocate), &[self.runtime, bytes])
            };
            self.require(b.is_nonzero(memory), code, |_| {});
            self.count_memory(Event::Allocate, allocation.buffer, bytes);
            memory
        });
        let heap = HeapBlock {
            buffer: allocation.buffer,
            owned: b.slot(8, 8),
            bytes,
            is_mirror,
        };
        b.store(memory, heap.owned, Tag::NONE);
        let host = match is_mirror {
            true => b.choose(aliased, Odds::Unknown, |aliased| match aliased {
                true => Ty::POINTER.zero(),
                false => b.load_aligned_pointer(memory),
            }),
            false => memory,
        };
        let own = Storage {
            heap: Some(heap),
            mirror: is_mirror.then_some(memory),
            ..Storage::fresh(host, elements, b.unit.tag())
        };

        let (cleanup, after) = (b.label(), b.label());
        let outer = std::mem::replace(&mut self.unwind, cleanup);
        self.within(allocation, alias, own);
        self.unwind = outer;
        // The release is written twice: for the body's normal end, and then under `cleanup`.
        for (next, following) in [(after, cleanup), (outer, after)] {
            self.release(heap);
            b.jump(next);
            b.begin(following);
        }
    }

    /// The size as a `size_t`, and whether an `isize` holds it.
    fn checked_size(&mut self, allocation: &Allocation) -> (Value, Value) {
        let (b, size) = (self.b, self.b.unit.size);
        let mut bytes = Value::i64(allocation.buffer.element().bytes());
        let (mut overflow, mut empty) = (Ty::BOOL.zero(), Ty::BOOL.zero());
        for &extent in &allocation.extents {
            let extent = self.value(extent);
            let (product, wrapped) = b.checked_product(bytes, extent);
            bytes = product;
            overflow = b.op("or", overflow, wrapped);
            empty = b.op("or", empty, b.is_zero(extent));
        }
        let limit = Value::i64((1i128 << (size.bits() - 1)) - i128::from(GRANULE));
        let overflow = b.op("or", overflow, b.compare("ugt", bytes, limit));
        let fits = b.op("or", empty, b.is_zero(overflow));
        let bytes = b.overloaded("umax", &[bytes, Value::i64(1)]);
        let rounded = b.op_by(
            "and",
            b.op_by("add", bytes, GRANULE - 1),
            -i128::from(GRANULE),
        );
        (b.resize(rounded, size.bits(), false), fits)
    }

    /// Generates the allocation's body, in which its buffer is `own` or is its alias.
    fn within(&mut self, allocation: &Allocation, alias: Option<Alias>, own: Storage) {
        let storage = match alias {
            // Code outside the body reaches the same memory by the other name, so they share a tag.
            Some(Alias { when, other }) => Storage {
                base: self.b.select(when, other.base, own.base),
                elements: None,
                heap: own.heap,
                mirror: (other.mirror.zip(own.mirror))
                    .map(|(other, own)| self.b.select(when, other, own)),
                ..other
            },
            None => own,
        };
        self.buffers.insert(allocation.buffer, storage);
        // Under an alias, stores to one name change what the other holds.
        let forget = |this: &mut Self| match alias {
            Some(_) => this.known.forget_loads(),
            None => this.known.forget_loads_from(allocation.buffer),
        };
        forget(self);
        self.block(&allocation.body);
        forget(self);
        self.buffers.remove(&allocation.buffer);
    }

    pub(super) fn free(&mut self, buffer: Buffer) {
        if let Some(heap) = self.storage(buffer).heap {
            self.release(heap);
            self.b.store(Ty::POINTER.zero(), heap.owned, Tag::NONE);
        }
    }

    fn release(&self, heap: HeapBlock) {
        let b = self.b;
        let memory = b.load(Ty::POINTER, heap.owned, Tag::NONE);
        b.when(b.is_nonzero(memory), Odds::Unknown, || {
            let (service, arguments) = match heap.is_mirror {
                true => (Service::ReleaseMirror, &[self.runtime, memory][..]),
                false => (Service::Release, &[self.runtime, memory, heap.bytes][..]),
            };
            b.call_void(self.service(service), arguments);
            self.count_memory(Event::Release, heap.buffer, heap.bytes);
        });
    }
}

impl Storage {
    fn fresh(base: Value, elements: Option<u64>, tag: Tag) -> Storage {
        Storage {
            aligned: true,
            elements,
            ..Storage::at(base, tag)
        }
    }
}


// Written from halide-core/ir/src/abi/mod.rs, which says how. Do not edit it.
#ifndef HL_ABI_H
#define HL_ABI_H

#include <stddef.h>
#include <stdint.h>

// The runtime sees more than compiled code does: its table starts a call, and a mirror has more fields.
#ifdef HL_INSIDE_RUNTIME
typedef struct halide_rt_call hl_caller;
typedef atomic_uintptr_t hl_state;
struct hl_mirror;
#else
typedef const struct hl_runtime hl_caller;
typedef uintptr_t hl_state;
struct hl_mirror { void *host; };
#endif

enum { HL_FIRST_FORMS = 3, HL_FORMS = 3 };
enum { HL_DECLINES = 1, HL_MOST_DIMENSIONS = 8, HL_MOST_OFFERED_ARGUMENTS = 64 };

typedef int32_t hl_task(hl_caller *, const void *closure, int64_t index);

// One dimension of a buffer.
struct hl_dimension {
    int64_t min;
    int64_t extent;
    // In scalars.
    int64_t stride;
};

// A buffer argument.
struct hl_buffer {
    // Index 0, which is the element at the min corner unless `first` says otherwise.
    void *host;
    const struct hl_dimension *dims;
    // Null unless the function has kernels.
    struct hl_mirror *mirror;
    // The image that this is a part of, whose strides mean nothing. It is `dims` if there is no
    // larger one. Unless the buffer is empty, it lies inside this.
    const struct hl_dimension *whole;
    // The scalars from one component of an element to the next.
    int64_t component_stride;
    // The scalars from `host` to the min corner. It is 0 unless the function has kernels that take any layout.
    int64_t first;
};

// A piece of a message.
struct hl_part {
    // A `PartKind`.
    uint64_t kind;
    // A value in the low bits, or the length of `text`.
    uint64_t bits;
    const char *text;
};

// A key or a result of a memoised stage, or a part of a descriptor.
struct hl_bytes {
    void *start;
    size_t length;
};

// Kernels that are loaded together, on first use. It is writable data.
struct hl_code {
    // Zero at first, and the runtime's alone.
    hl_state state;
    // The sum of the `Need`s.
    uint16_t needs;
    // How many forms it has beyond the `FIRST_FORMS` that all code has.
    uint16_t added_forms;
    // The code for each `Api`, or null and 0 if that was not built. A zero byte follows each, uncounted.
    struct hl_bytes forms[HL_FORMS];
};

// One kernel of a `Code`. It is writable data.
struct hl_kernel {
    // Zero at first, and the runtime's alone.
    hl_state state;
    struct hl_code *code;
    // The entry's name in the code, ending in a zero byte.
    const char *name;
    // A byte for each buffer: 1 if the kernel writes it, else 0.
    struct hl_bytes writes;
    // A byte for each value: its size, 1, 2, 4 or 8. A bool is one byte.
    struct hl_bytes sizes;
};

// The size of one launch.
struct hl_shape {
    int64_t grid[3];
    int64_t threads[3];
    int64_t shared_bytes;
};

// One side of a box that is copied. The strides are in scalars.
struct hl_copy_side {
    int64_t extent;
    int64_t to_stride;
    int64_t from_stride;
};

// An argument of a call that is offered to the runtime. It is all zeros unless it is a buffer
// that the offer is about, as every output is.
struct hl_subject {
    uint16_t scalar_bytes;
    // The scalars in an element.
    uint16_t components;
    uint16_t rank;
    uint16_t is_written;
};

// All that compiled code calls.
struct hl_runtime {
    // Aligned to 64 bytes. Null on failure, which the runtime has then reported. Never for 0 bytes.
    void *(*allocate)(hl_caller *, size_t bytes);
    void (*release)(hl_caller *, void *memory, size_t bytes);
    // Returns once every task that began has ended: 0, or one failed task's code.
    int32_t (*parallel_for)(hl_caller *, hl_task *task, const void *closure, int64_t min, int64_t extent);
    int64_t (*thread_count)(hl_caller *);
    // With a code of 0 it prints the message, which is no failure.
    void (*report)(hl_caller *, int32_t code, const struct hl_part *parts, size_t count);
    // The runs are the keys and then the results. On a hit it fills the results and returns 1.
    int32_t (*recall)(hl_caller *, const struct hl_bytes *runs, size_t keys, size_t results);
    void (*remember)(hl_caller *, const struct hl_bytes *runs, size_t keys, size_t results);
    // It holds nothing yet. Its host memory is aligned to 64 bytes, or null unless `on_host`. `bytes`
    // may be 0. Null on failure, as for `allocate`. The first launch that uses it takes device memory.
    struct hl_mirror *(*allocate_mirror)(hl_caller *, size_t bytes, int32_t on_host);
    // Queued kernels may still use it. Null does nothing.
    void (*release_mirror)(hl_caller *, struct hl_mirror *mirror);
    // Returns 0, or a code that the runtime has reported and that the function must return.
    int32_t (*use_on_host)(hl_caller *, struct hl_mirror *mirror, int32_t writes);
    // Returns as `use_on_host` does. Each value is stored, in its own type, at the start of its 8 bytes.
    int32_t (*launch)(hl_caller *, struct hl_kernel *kernel, const struct hl_shape *shape, struct hl_mirror *const *buffers, const uint64_t *values);
    // Only a function that is built for the simulator calls this, on entry. It goes on if the result
    // is `DECLINES`, and otherwise returns that result.
    int32_t (*simulate)(hl_caller *, const char *code, uint64_t length, const void *const *arguments);
    // Only a function that is built for the profiler calls this, with an `Event`. `place` points into
    // a text that has a line for the function and one for each stage: a name, a tab and the bytes on
    // the stack. The result is the thread's slot, where the code stores the line that it is at.
    const char **(*profile)(hl_caller *, int32_t event, const char *place, size_t bytes);
    // Replaces the contents of the list that is the function's argument number `argument` with a
    // copy of these items. `items` may be anything if `bytes` is 0. Returns as `use_on_host` does.
    int32_t (*deliver)(hl_caller *, size_t argument, const void *items, size_t bytes);
    // Copies a box with at most one side more than `MOST_DIMENSIONS`, which may be empty. No two of
    // its scalars go to one place, or to one that is read. Returns as `parallel_for` does.
    int32_t (*copy)(hl_caller *, void *to, const void *from, size_t scalar_bytes, const struct hl_copy_side *sides, size_t count);
    // Offers the running call, which has `count` arguments and a subject for each. It treats all points
    // alike along the subjects' first `dimensions`, so the runtime may call the function again with
    // other names for them. The function goes on if the result is `DECLINES`, and otherwise returns it.
    int32_t (*reorient)(hl_caller *, const void *const *arguments, const struct hl_subject *subjects, size_t count, size_t dimensions);
    // As `reorient`, but the runtime may call the function on pieces of the outputs, even at once.
    // `least` is the shortest that a piece should be in each dimension, or 0 where it must be whole.
    int32_t (*divide)(hl_caller *, const void *const *arguments, const struct hl_subject *subjects, size_t count, size_t dimensions, const int64_t *least);
};

// Why a call failed. The numbers are Halide's, where it has one for the same cause.
enum {
    // An input or table does not hold the region that is needed.
    HL_ERROR_CODE_OUT_OF_BOUNDS = -4,
    // A coordinate would not fit in `i32`.
    HL_ERROR_CODE_OVERFLOW = -6,
    HL_ERROR_CODE_OUT_OF_MEMORY = -11,
    // An outside function that computes a stage returned an error.
    HL_ERROR_CODE_EXTERNAL = -1,
    // A `#[range]`, `#[multiple_of]` or `assert!` does not hold.
    HL_ERROR_CODE_PRECONDITION = -27,
    // Rust would panic.
    HL_ERROR_CODE_PANIC = -100,
};

// What a `Part` holds.
enum {
    // UTF-8.
    HL_PART_KIND_TEXT = 0,
    HL_PART_KIND_SIGNED = 1,
    HL_PART_KIND_UNSIGNED = 2,
    HL_PART_KIND_F32 = 3,
    HL_PART_KIND_F64 = 4,
    HL_PART_KIND_BOOL = 5,
};

// What the profiler is told.
enum {
    // A task begins.
    HL_EVENT_TASK = 0,
    // The call begins, and `bytes` is the length of its text.
    HL_EVENT_BEGIN = 1,
    HL_EVENT_END = 2,
    // A stage takes `bytes`.
    HL_EVENT_ALLOCATE = 3,
    HL_EVENT_RELEASE = 4,
};

// A way to run kernels, by its place among the forms of a `Code`.
enum {
    // PTX.
    HL_API_CUDA = 0,
    // OpenCL C.
    HL_API_OPEN_CL = 1,
    // The whole function, encoded.
    HL_API_SIMULATOR = 2,
};

// What a device must be able to do to give the CPU's results.
enum {
    HL_NEED_F64 = 1,
    // Correctly rounded `f32` division and square root.
    HL_NEED_EXACT_DIVISION = 2,
    // Denormal `f32` values.
    HL_NEED_DENORMALS = 4,
    // 64-bit atomics.
    HL_NEED_WIDE_ATOMICS = 8,
};

#endif

/* Generated code. Compile it as C11 or later, and link with the maths library. */

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__FAST_MATH__) || FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2
#error "this code needs IEEE floats without excess precision: no -ffast-math and no x87"
#endif

/* A fused product would change the bits of a result. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#else
#pragma STDC FP_CONTRACT OFF
#endif

#ifdef __GNUC__
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-label"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#endif

struct hl_dimension { int64_t min, extent, stride; };
struct hl_mirror { void *host; };
struct hl_buffer { void *host; const struct hl_dimension *dims; struct hl_mirror *mirror; };
struct hl_part { uint64_t kind, bits; const char *text; };
struct hl_bytes { void *start; size_t length; };
struct hl_code { void *state; size_t needs; struct hl_bytes ptx, opencl, simulated; };
struct hl_kernel { void *state; struct hl_code *code; const char *name; struct hl_bytes writes, sizes; };
struct hl_shape { int64_t grid[3], threads[3], shared_bytes; };
struct hl_runtime;
typedef int32_t hl_task(const struct hl_runtime *, const void *, int64_t);

struct hl_runtime {
    void *(*allocate)(const struct hl_runtime *, size_t);
    void (*release)(const struct hl_runtime *, void *, size_t);
    int32_t (*parallel_for)(const struct hl_runtime *, hl_task *, const void *, int64_t, int64_t);
    int64_t (*thread_count)(const struct hl_runtime *);
    void (*report)(const struct hl_runtime *, int32_t, const struct hl_part *, size_t);
    int32_t (*recall)(const struct hl_runtime *, const struct hl_bytes *, size_t, size_t);
    void (*remember)(const struct hl_runtime *, const struct hl_bytes *, size_t, size_t);
    struct hl_mirror *(*allocate_mirror)(const struct hl_runtime *, size_t, int32_t);
    void (*release_mirror)(const struct hl_runtime *, struct hl_mirror *);
    int32_t (*use_on_host)(const struct hl_runtime *, struct hl_mirror *, int32_t);
    int32_t (*launch)(const struct hl_runtime *, struct hl_kernel *, const struct hl_shape *,
                      struct hl_mirror *const *, const uint64_t *);
};

/* What a function that computes a stage receives: the layout of halide_buffer_t. */
struct hl_side { int32_t min, extent, stride; uint32_t flags; };
struct hl_window {
    uint64_t device;
    const void *device_interface;
    void *host;
    uint64_t flags;
    uint8_t code, bits;
    uint16_t lanes;
    int32_t dimensions;
    struct hl_side *sides;
    void *padding;
};

/* The bytes to ask for, which are never 0, or else 0 if they are too many. */
static inline size_t hl_size(uint64_t bytes, const int64_t *extents, size_t count) {
    const uint64_t limit = (uint64_t)PTRDIFF_MAX - 63;
    for (size_t at = 0; at < count; at++)
        if (extents[at] == 0) return 64;
    for (size_t at = 0; at < count; at++) {
        if ((uint64_t)extents[at] > limit / bytes) return 0;
        bytes *= (uint64_t)extents[at];
    }
    return (size_t)((bytes + 63) & ~(uint64_t)63);
}

static inline uint64_t hl_magnitude(int64_t value) {
    return value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
}

static inline int hl_ones(uint64_t bits) {
    int count = 0;
    for (; bits; bits &= bits - 1) count++;
    return count;
}

/* The number of bits up to the highest that is set. */
static inline int hl_width(uint64_t bits) {
    int count = 0;
    for (; bits; bits >>= 1) count++;
    return count;
}

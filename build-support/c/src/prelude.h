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

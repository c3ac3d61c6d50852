
/* One call, and the table through which its compiled code reaches the runtime. */

typedef struct halide_rt_call Call;

/* How far the runtime has rearranged a call. It only goes forwards, so the calls within calls end.
 * In the last there are so many pieces that each has a thread to itself. */
enum Phase { PHASE_AS_GIVEN, PHASE_REORIENTED, PHASE_DIVIDED, PHASE_DIVIDED_AMONG_THREADS };

struct halide_rt_call {
    /* The entries for kernels are null unless the code has some. */
    struct hl_runtime table;
    void *user_context;
    const struct halide_rt_pipeline *pipeline;
    const struct halide_rt_level *level;
    const void **arguments;
    /* Null until an argument or the first launch decides it. */
    struct Driver *driver;
    /* The caller's buffers are of the older kind, which cannot keep memory on a device. */
    bool is_old;
    /* Only the first failure is reported. */
    atomic_bool has_failed;
    /* It changes only while no task is running. */
    enum Phase phase;
};

static uint64_t scalar_bytes(struct halide_type_t type) {
    return (type.bits + 7u) / 8;
}

static bool is_empty(const halide_buffer_t *buffer) {
    for (int d = 0; d < buffer->dimensions; d++) {
        if (buffer->dim[d].extent == 0) return true;
    }
    return false;
}

/* The distance in scalars between neighbours along a dimension, or 0 if there are none. */
static uint64_t step_of(const halide_dimension_t *dim) {
    return dim->extent > 1 ? (uint64_t)llabs(dim->stride) : 0;
}

struct Span {
    uint64_t start, bytes;
};

/* The memory that a buffer covers along the dimensions whose steps are not multiples of `period`
 * bytes, or along all of them for a period of 0. Too many bytes give `UINT64_MAX`. */
static struct Span span_of(const halide_buffer_t *buffer, uint64_t period) {
    uint64_t size = scalar_bytes(buffer->type);
    struct Span span = {(uintptr_t)buffer->host, size};
    for (const halide_dimension_t *dim = buffer->dim; dim < buffer->dim + buffer->dimensions;
         dim++) {
        if (period > 0 && step_of(dim) * size % period == 0) continue;
        uint64_t reach = step_of(dim) * (uint64_t)(dim->extent - 1);
        if (reach > (PTRDIFF_MAX - span.bytes) / size) return (struct Span){0, UINT64_MAX};
        span.bytes += reach * size;
        if (dim->stride < 0) span.start -= reach * size;
    }
    return span;
}


/* How a wrapper describes its pipeline to the runtime. The functions' names carry a version, so
 * that a wrapper and a runtime that disagree do not link. */

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t halide_rt_entry(const void *runtime, const void *const *arguments);

struct halide_rt_call;
struct halide_rt_slot;
typedef int halide_rt_runner(struct halide_rt_call *, const void **arguments,
                             struct halide_rt_slot *);
/* It is apart from the rest, so that a program with no kernels links no code for devices. */
halide_rt_runner halide_rt_run_on_device_5;

struct halide_rt_parameter {
    const char *name;
    bool is_buffer, is_read, is_written, is_list;
    struct halide_type_t type;
    int32_t dimensions;
    /* The length of an array, which a buffer has as one more dimension, or else 0. */
    int32_t length;
    uint32_t alignment;
    const struct halide_scalar_value_t *min, *max;
};

struct halide_rt_level {
    const char *name;
    const char *features; /* Each is followed by a space. */
    halide_rt_entry *entry;
    halide_rt_runner *run_on_device; /* Null unless it has kernels. */
};

struct halide_rt_pipeline {
    const char *name;
    int32_t parameter_count, level_count;
    const struct halide_rt_parameter *parameters;
    const struct halide_rt_level *levels; /* The best first. */
    halide_rt_entry *required;
    void *chosen; /* A pointer, at first null, in which the runtime keeps its choice of level. */
};

/* The most dimensions of a pipeline's buffer, and of a `buffer_t`. */
enum { HALIDE_RT_SLOT_DIMENSIONS = 8, HALIDE_RT_OLD_DIMENSIONS = 4 };

/* The runtime's room for one argument. */
struct halide_rt_slot {
    halide_buffer_t *given;
    struct hl_buffer buffer;
    struct hl_dimension dims[HALIDE_RT_SLOT_DIMENSIONS], whole[HALIDE_RT_SLOT_DIMENSIONS];
    buffer_t *old;
    halide_buffer_t upgraded;
    halide_dimension_t upgraded_dims[HALIDE_RT_OLD_DIMENSIONS];
};

/* `arguments` points at each scalar, buffer or list, has room for one more, and is overwritten. */
int halide_rt_call_5(void *user_context, const struct halide_rt_pipeline *, const void **arguments,
                     struct halide_rt_slot *);
int halide_rt_call_old_5(void *user_context, const struct halide_rt_pipeline *,
                         const void **arguments, struct halide_rt_slot *);

#ifdef __cplusplus
}
#endif

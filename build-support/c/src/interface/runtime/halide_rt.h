/* The types and functions that callers of compiled pipelines use. They have the layouts, names and
 * numbers that Halide documents. To use this beside Halide's own headers, include those first. */
#ifndef HALIDE_RT_H
#define HALIDE_RT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An output shares memory with another buffer, or two of its points do. Halide has no such code. */
enum { halide_rt_error_code_overlap = -100 };

/* A list that a pipeline returns, which Halide has no type for. Start with all zeros. Each call
 * replaces the items, and takes more room from `halide_malloc` if it must. When the list is no
 * longer needed, give `items` to `halide_free` unless it is null. */
typedef struct halide_rt_list_t {
    void *items;
    size_t length; /* In items. */
    size_t capacity_bytes;
} halide_rt_list_t;

#ifndef HALIDE_HALIDERUNTIME_H

enum halide_error_code_t {
    halide_error_code_success = 0,
    halide_error_code_generic_error = -1,
    halide_error_code_bad_type = -3,
    halide_error_code_access_out_of_bounds = -4,
    halide_error_code_buffer_allocation_too_large = -5,
    halide_error_code_buffer_extents_too_large = -6,
    halide_error_code_constraint_violated = -8,
    halide_error_code_param_too_small = -9,
    halide_error_code_param_too_large = -10,
    halide_error_code_out_of_memory = -11,
    halide_error_code_buffer_argument_is_null = -12,
    halide_error_code_copy_to_host_failed = -14,
    halide_error_code_copy_to_device_failed = -15,
    halide_error_code_device_malloc_failed = -16,
    halide_error_code_device_sync_failed = -17,
    halide_error_code_no_device_interface = -19,
    halide_error_code_device_run_failed = -23,
    halide_error_code_unaligned_host_ptr = -24,
    halide_error_code_requirement_failed = -27,
    halide_error_code_buffer_extents_negative = -28,
    halide_error_code_gpu_device_error = -29,
    halide_error_code_device_wrap_native_failed = -32,
    halide_error_code_host_is_null = -34,
    halide_error_code_device_interface_no_device = -36,
    halide_error_code_host_and_device_dirty = -37,
    halide_error_code_device_buffer_copy_failed = -39,
    halide_error_code_device_crop_failed = -41,
    halide_error_code_incompatible_device_interface = -42,
    halide_error_code_bad_dimensions = -43,
    halide_error_code_device_dirty_with_no_device_support = -44,
    /* Rust would panic. Halide has no such code. */
    halide_error_code_panic = -100
};

enum halide_type_code_t {
    halide_type_int,
    halide_type_uint, /* With one bit, a bool. */
    halide_type_float,
    halide_type_handle,
    halide_type_bfloat
};

struct halide_type_t {
    uint8_t code, bits;
    uint16_t lanes; /* 0 or 1. */
};

typedef struct halide_dimension_t {
    int32_t min, extent, stride; /* The stride counts scalars. */
    uint32_t flags;
} halide_dimension_t;

enum { halide_buffer_flag_host_dirty = 1, halide_buffer_flag_device_dirty = 2 };

typedef struct halide_buffer_t {
    uint64_t device;
    const struct halide_device_interface_t *device_interface;
    uint8_t *host; /* The point at the mins. Null, with no device, asks for bounds. */
    uint64_t flags;
    struct halide_type_t type;
    int32_t dimensions;
    halide_dimension_t *dim;
    void *padding;
} halide_buffer_t;

struct halide_scalar_value_t {
    union {
        uint64_t u64;
        uint32_t u32;
        uint16_t u16;
        uint8_t u8;
        int64_t i64;
        int32_t i32;
        int16_t i16;
        int8_t i8;
        double f64;
        float f32;
        bool b;
        void *handle;
    } u;
};

enum halide_argument_kind_t {
    halide_argument_kind_input_scalar,
    halide_argument_kind_input_buffer,
    halide_argument_kind_output_buffer
};

struct halide_filter_argument_t {
    const char *name;
    int32_t kind, dimensions;
    struct halide_type_t type;
    /* Each of these may be null. */
    const struct halide_scalar_value_t *scalar_def, *scalar_min, *scalar_max, *scalar_estimate;
    const int64_t *const *buffer_estimates;
};

struct halide_filter_metadata_t {
    int32_t version, num_arguments;
    const struct halide_filter_argument_t *arguments;
    const char *target, *name;
};

typedef void (*halide_print_t)(void *user_context, const char *text);
typedef void (*halide_error_handler_t)(void *user_context, const char *message);
typedef void *(*halide_malloc_t)(void *user_context, size_t bytes);
typedef void (*halide_free_t)(void *user_context, void *memory);
typedef int (*halide_task_t)(void *user_context, int index, uint8_t *closure);
typedef int (*halide_do_task_t)(void *user_context, halide_task_t, int index, uint8_t *closure);
typedef int (*halide_do_par_for_t)(void *user_context, halide_task_t, int min, int extent,
                                   uint8_t *closure);

/* Each hook has a function that pipelines call, its default, and a setter that returns the old
 * handler. Set handlers while no pipeline runs. */
void halide_print(void *, const char *);
void halide_default_print(void *, const char *);
halide_print_t halide_set_custom_print(halide_print_t);

void halide_error(void *, const char *);
void halide_default_error(void *, const char *);
halide_error_handler_t halide_set_error_handler(halide_error_handler_t);

void *halide_malloc(void *, size_t);
void *halide_default_malloc(void *, size_t);
halide_malloc_t halide_set_custom_malloc(halide_malloc_t);

void halide_free(void *, void *);
void halide_default_free(void *, void *);
halide_free_t halide_set_custom_free(halide_free_t);

int halide_do_task(void *, halide_task_t, int, uint8_t *);
int halide_default_do_task(void *, halide_task_t, int, uint8_t *);
halide_do_task_t halide_set_custom_do_task(halide_do_task_t);

int halide_do_par_for(void *, halide_task_t, int, int, uint8_t *);
int halide_default_do_par_for(void *, halide_task_t, int, int, uint8_t *);
halide_do_par_for_t halide_set_custom_do_par_for(halide_do_par_for_t);

int halide_get_num_threads(void);
/* Returns the old number. 0 restores the default. */
int halide_set_num_threads(int);
/* Ends the pool's threads. Call it while no pipeline runs; a later call starts them again. */
void halide_shutdown_thread_pool(void);

/* In bytes. 0 restores the default. */
void halide_memoization_cache_set_size(int64_t);
void halide_memoization_cache_cleanup(void);

struct halide_device_interface_t {
    int (*device_malloc)(void *, halide_buffer_t *, const struct halide_device_interface_t *);
    int (*device_free)(void *, halide_buffer_t *);
    int (*device_sync)(void *, halide_buffer_t *);
    void (*device_release)(void *, const struct halide_device_interface_t *);
    int (*copy_to_host)(void *, halide_buffer_t *);
    int (*copy_to_device)(void *, halide_buffer_t *, const struct halide_device_interface_t *);
    int (*device_and_host_malloc)(void *, halide_buffer_t *,
                                  const struct halide_device_interface_t *);
    int (*device_and_host_free)(void *, halide_buffer_t *);
    int (*buffer_copy)(void *, halide_buffer_t *, const struct halide_device_interface_t *,
                       halide_buffer_t *);
    int (*device_crop)(void *, const halide_buffer_t *, halide_buffer_t *);
    int (*device_slice)(void *, const halide_buffer_t *, int, int, halide_buffer_t *);
    int (*device_release_crop)(void *, halide_buffer_t *);
    int (*wrap_native)(void *, halide_buffer_t *, uint64_t,
                       const struct halide_device_interface_t *);
    int (*detach_native)(void *, halide_buffer_t *);
    int (*compute_capability)(void *, int *major, int *minor);
    const struct halide_device_interface_impl_t *impl;
};

/* Each takes the user context first, and returns 0 or a code that it has reported. */
int halide_device_malloc(void *, halide_buffer_t *, const struct halide_device_interface_t *);
int halide_device_free(void *, halide_buffer_t *);
/* Waits for the work that is queued on the buffer's device. */
int halide_device_sync(void *, halide_buffer_t *);
/* Frees the memory that is kept between calls. */
void halide_device_release(void *, const struct halide_device_interface_t *);
/* These two copy only if the other side is dirty, or the device's memory is new. */
int halide_copy_to_host(void *, halide_buffer_t *);
int halide_copy_to_device(void *, halide_buffer_t *, const struct halide_device_interface_t *);
int halide_device_and_host_malloc(void *, halide_buffer_t *,
                                  const struct halide_device_interface_t *);
int halide_device_and_host_free(void *, halide_buffer_t *);
/* Fills `to` on the interface's device, or for null on the host. */
int halide_buffer_copy(void *, halide_buffer_t *from, const struct halide_device_interface_t *,
                       halide_buffer_t *to);
/* `part` shares the device memory of `whole` until it is released. */
int halide_device_crop(void *, const halide_buffer_t *whole, halide_buffer_t *part);
int halide_device_slice(void *, const halide_buffer_t *whole, int dimension, int at,
                        halide_buffer_t *part);
int halide_device_release_crop(void *, halide_buffer_t *part);
/* Lends a buffer a `CUdeviceptr` or a `cl_mem`, and takes it back. */
int halide_device_wrap_native(void *, halide_buffer_t *, uint64_t handle,
                              const struct halide_device_interface_t *);
int halide_device_detach_native(void *, halide_buffer_t *);

#endif

const struct halide_device_interface_t *halide_cuda_device_interface(void);
int halide_cuda_wrap_device_ptr(void *, halide_buffer_t *, uint64_t);
int halide_cuda_detach_device_ptr(void *, halide_buffer_t *);
uintptr_t halide_cuda_get_device_ptr(void *, halide_buffer_t *);

const struct halide_device_interface_t *halide_opencl_device_interface(void);
int halide_opencl_wrap_cl_mem(void *, halide_buffer_t *, uint64_t);
int halide_opencl_detach_cl_mem(void *, halide_buffer_t *);
uintptr_t halide_opencl_get_cl_mem(void *, halide_buffer_t *);

#ifndef BUFFER_T_DEFINED
#define BUFFER_T_DEFINED
/* The older form of a buffer. */
typedef struct buffer_t {
    uint64_t dev;
    uint8_t *host;
    int32_t extent[4], stride[4], min[4];
    int32_t elem_size;
    bool host_dirty, dev_dirty;
    uint8_t padding[10 - sizeof(void *)];
} buffer_t;
#endif

/* The buffer's `padding` points at its whole. Halide has no such flag. */
enum { halide_rt_buffer_flag_within = 1 << 16 };

/* Says that a buffer is a part of a larger image, or with null that it no longer is. A pipeline sees
 * the mins and extents of `whole` as the buffer's, but reads or computes only the part. `whole` has
 * an entry for each of the pipeline's dimensions. It is not copied, and its strides are ignored. */
static inline void halide_rt_within(halide_buffer_t *buffer, const halide_dimension_t *whole) {
    buffer->flags &= ~(uint64_t)halide_rt_buffer_flag_within;
    if (whole) buffer->flags |= (uint64_t)halide_rt_buffer_flag_within;
    buffer->padding = (void *)(uintptr_t)whole;
}

#ifdef __cplusplus
}
#endif

#endif

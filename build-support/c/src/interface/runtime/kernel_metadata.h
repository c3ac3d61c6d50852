#ifndef HALIDE_RT_KERNEL_METADATA
#define HALIDE_RT_KERNEL_METADATA

enum halide_rt_kernel_signature {
    halide_rt_signature_in = 0x01,
    halide_rt_signature_out = 0x02,
    halide_rt_signature_usr = 0x04,
    halide_rt_signature_x = 0x08,
    halide_rt_signature_y = 0x10,
    halide_rt_signature_kernel = 0x20,
    halide_rt_signature_z = 0x40,
    halide_rt_signature_context = 0x80,
    halide_rt_signature_reduce = 0x100
};

struct halide_rt_kernel_slot {
    const char *name;
    /* As in a `halide_type_t`. */
    uint8_t type_code, type_bits;
    /* Only a gathered buffer has dimensions, and only a uniform an offset. */
    uint32_t components, dimensions, offset;
};

struct halide_rt_kernel_metadata {
    int32_t version;
    const char *name;
    uint32_t ordinal, signature, uniform_bytes;
    uint32_t input_count;
    const struct halide_rt_kernel_slot *inputs;
    uint32_t output_count;
    const struct halide_rt_kernel_slot *outputs;
    uint32_t gathered_count;
    const struct halide_rt_kernel_slot *gathered;
    uint32_t uniform_count;
    const struct halide_rt_kernel_slot *uniforms;
};

#endif


/* What is checked of a caller's buffers before compiled code sees them. */

static int32_t rank_of(const struct halide_rt_parameter *parameter) {
    return parameter->dimensions + (parameter->length > 0);
}

static bool asks_for_bounds(const halide_buffer_t *buffer) {
    return !buffer->host && buffer->device == 0;
}

static const char *type_name(struct halide_type_t type) {
    static const char *const names[] = {"int", "uint", "float", "handle", "bfloat"};
    return type.code <= halide_type_bfloat ? names[type.code] : "unknown";
}

/* `whose` comes before the buffer's name in a message. */
static inline int check_region(Call *call, const char *whose, const char *name,
                               const halide_dimension_t *dims, int count) {
    for (int d = 0; d < count; d++) {
        long long min = dims[d].min, extent = dims[d].extent;
        if (extent < 0) {
            return fail(call, halide_error_code_buffer_extents_negative,
                        "%s`%s` has the extent %lld in dimension %d", whose, name, extent, d);
        }
        if (min + extent - 1 != (int32_t)(min + extent - 1)) {
            return fail(call, halide_error_code_buffer_extents_too_large,
                        "%s`%s` ends at %lld in dimension %d, which overflows i32", whose, name,
                        min + extent - 1, d);
        }
    }
    return 0;
}

/* What a call and a query for bounds both need. */
static int check_shape(Call *call, const struct halide_rt_parameter *wanted,
                       const halide_buffer_t *given) {
    const char *name = wanted->name;
    if (!given || (given->dimensions > 0 && !given->dim)) {
        return fail(call, halide_error_code_buffer_argument_is_null, "`%s` or its `dim` is null",
                    name);
    }
    struct halide_type_t type = given->type;
    if (!asks_for_bounds(given) &&
        (type.code != wanted->type.code || type.bits != wanted->type.bits || type.lanes > 1)) {
        return fail(call, halide_error_code_bad_type, "`%s` must hold %s%d, but holds %s%d%s", name,
                    type_name(wanted->type), wanted->type.bits, type_name(type), type.bits,
                    type.lanes > 1 ? " vectors" : "");
    }
    if (given->dimensions != rank_of(wanted)) {
        return fail(call, halide_error_code_bad_dimensions,
                    "`%s` must have %d dimensions, but has %d", name, (int)rank_of(wanted),
                    (int)given->dimensions);
    }
    return check_region(call, "", name, given->dim, given->dimensions);
}

/* Checks the whole of a buffer that is within one, and puts it in the slot. */
static int take_whole(Call *call, const struct halide_rt_parameter *wanted,
                      struct halide_rt_slot *slot) {
    const char *name = wanted->name;
    const halide_dimension_t *whole = slot->given->padding;
    if (!whole)
        return fail(call, halide_error_code_buffer_argument_is_null, "the whole of `%s` is null",
                    name);
    int status = check_region(call, "the whole of ", name, whole, wanted->dimensions);
    if (status != 0) return status;
    /* An input that asks for bounds is about to be given another part. */
    bool is_free = is_empty(slot->given) || (asks_for_bounds(slot->given) && !wanted->is_written);
    for (int d = 0; d < wanted->dimensions; d++) {
        long long min = slot->dims[d].min, end = min + slot->dims[d].extent;
        long long least = whole[d].min, limit = least + whole[d].extent;
        if (!is_free && (min < least || end > limit)) {
            return fail(call, halide_error_code_access_out_of_bounds,
                        "`%s` reaches outside its whole in dimension %d: %lld..%lld is not within "
                        "%lld..%lld",
                        name, d, min, end, least, limit);
        }
        slot->whole[d] = (struct hl_dimension){whole[d].min, whole[d].extent, 0};
    }
    slot->buffer.whole = slot->whole;
    return 0;
}

/* Whether two points may share memory. They cannot if each dimension's step clears everything that
 * the smaller steps reach, as in any usual layout. Any other layout is refused. */
static bool overlaps_itself(const halide_buffer_t *buffer) {
    for (int d = 0; d < buffer->dimensions; d++) {
        uint64_t step = step_of(&buffer->dim[d]), reach = 0;
        for (int other = 0; other < buffer->dimensions; other++) {
            const halide_dimension_t *dim = &buffer->dim[other];
            if (other != d && step_of(dim) <= step)
                reach += step_of(dim) * (uint64_t)(dim->extent - 1);
        }
        if (buffer->dim[d].extent > 1 && step <= reach) return true;
    }
    return false;
}

/* Whether two buffers whose spans overlap are still apart, as two crops or channels of one image are.
 *
 * Each stride of `a` is tried as a period, and addresses are taken modulo that. With rows of 640
 * bytes, the left half of an image covers 0..320 of every period and the right half 320..640, so
 * they share no byte. */
static bool are_apart_by_a_stride_of(const halide_buffer_t *a, const halide_buffer_t *b) {
    for (int d = 0; d < a->dimensions; d++) {
        uint64_t period = step_of(&a->dim[d]) * scalar_bytes(a->type);
        if (period == 0) continue;
        struct Span first = span_of(a, period), second = span_of(b, period);
        uint64_t gap = (second.start % period + period - first.start % period) % period;
        if (first.bytes <= gap && second.bytes <= period - gap) return true;
    }
    return false;
}

static bool may_overlap(const halide_buffer_t *a, const halide_buffer_t *b) {
    if (is_empty(a) || is_empty(b)) return false;
    if (!a->host || !b->host) return a->device == b->device;
    struct Span first = span_of(a, 0), second = span_of(b, 0);
    if (first.start + first.bytes <= second.start || second.start + second.bytes <= first.start)
        return false;
    return !are_apart_by_a_stride_of(a, b) && !are_apart_by_a_stride_of(b, a);
}

static int check_memory(Call *call, const struct halide_rt_parameter *wanted,
                        const halide_buffer_t *given) {
    const char *name = wanted->name;
    bool has_kernels = call->level->run_on_device != NULL;
    if (!given->host && !has_kernels)
        return fail(call, halide_error_code_host_is_null, "`%s` has no memory on the host", name);
    if (given->flags & halide_buffer_flag_device_dirty && !has_kernels) {
        return fail(call, halide_error_code_device_dirty_with_no_device_support,
                    "`%s` has newer contents on a device", name);
    }
    if ((uintptr_t)given->host % wanted->alignment != 0) {
        return fail(call, halide_error_code_unaligned_host_ptr, "`%s` is not aligned to %d bytes",
                    name, (int)wanted->alignment);
    }
    const halide_dimension_t *last = wanted->length > 0 ? &given->dim[wanted->dimensions] : NULL;
    if (last && (last->min != 0 || last->extent != wanted->length ||
                 (last->stride != 1 && last->extent > 1))) {
        return fail(call, halide_error_code_constraint_violated,
                    "`%s` holds arrays, so its dimension %d must have the min 0, the extent %d and "
                    "the stride 1",
                    name, (int)wanted->dimensions, (int)wanted->length);
    }
    if (is_empty(given)) return 0;
    if (span_of(given, 0).bytes == UINT64_MAX) {
        return fail(call, halide_error_code_buffer_allocation_too_large,
                    "`%s` spans more bytes than memory can", name);
    }
    if (wanted->is_written && overlaps_itself(given)) {
        return fail(call, halide_rt_error_code_overlap,
                    "the strides of `%s` put two of its points in one place", name);
    }
    return 0;
}

static int check_buffers(Call *call, const struct halide_rt_slot *slots) {
    const struct halide_rt_parameter *wanted = call->pipeline->parameters;
    for (int i = 0; i < call->pipeline->parameter_count; i++) {
        if (!wanted[i].is_buffer) continue;
        int status = check_memory(call, &wanted[i], slots[i].given);
        if (status != 0) return status;
        for (int other = 0; other < i; other++) {
            bool matters =
                wanted[other].is_buffer && (wanted[i].is_written || wanted[other].is_written);
            if (matters && may_overlap(slots[i].given, slots[other].given)) {
                return fail(call, halide_rt_error_code_overlap, "`%s` overlaps `%s`",
                            wanted[i].name, wanted[other].name);
            }
        }
    }
    return 0;
}

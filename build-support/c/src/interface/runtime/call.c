
/* From a caller's arguments to a call of compiled code, or to an answer about bounds. */

static const struct hl_runtime TABLE = {
    .allocate = table_allocate,
    .release = table_release,
    .parallel_for = table_parallel_for,
    .thread_count = table_thread_count,
    .report = table_report,
    .recall = table_recall,
    .remember = table_remember,
    .deliver = table_deliver,
    .copy = table_copy,
    .reorient = table_reorient,
    .divide = table_divide,
};

/* Gives a buffer that asked for bounds its type and dense strides. */
static int lay_out(Call *call, const struct halide_rt_parameter *wanted, halide_buffer_t *buffer) {
    int64_t stride = 1;
    buffer->type = wanted->type;
    if (wanted->length > 0) {
        buffer->dim[wanted->dimensions] = (halide_dimension_t){0, wanted->length, 1, 0};
        stride = wanted->length;
    }
    for (int d = 0; d < wanted->dimensions; d++) {
        if (stride > INT32_MAX) {
            return fail(call, halide_error_code_buffer_extents_too_large,
                        "a stride of `%s` overflows i32", wanted->name);
        }
        buffer->dim[d].stride = (int32_t)stride;
        stride *= buffer->dim[d].extent;
    }
    return 0;
}

/* A query for bounds: each input with no memory gets the region that the call would need of it.
 * `required` gives a min and an extent for each dimension of each buffer that is read, in order. */
static int answer_bounds(Call *call, const void **arguments, struct halide_rt_slot *slots) {
    const struct halide_rt_pipeline *pipeline = call->pipeline;
    int count = pipeline->parameter_count;
    size_t bytes = sizeof(int64_t[2][HALIDE_RT_SLOT_DIMENSIONS]) * (size_t)count;
    int64_t *bounds = table_allocate(call, bytes);
    if (!bounds) return halide_error_code_out_of_memory;
    struct hl_dimension all = {0, (int64_t)(bytes / sizeof *bounds), 1};
    struct hl_buffer result = {bounds, &all, NULL, &all, 1, 0};
    arguments[count] = &result;
    int status = pipeline->required(call, arguments);

    const int64_t *next = bounds;
    for (int i = 0; i < count && status == 0; i++) {
        const struct halide_rt_parameter *wanted = &pipeline->parameters[i];
        bool asks = wanted->is_buffer && asks_for_bounds(slots[i].given);
        for (int d = 0; wanted->is_read && d < wanted->dimensions && status == 0; d++, next += 2) {
            if (!asks || wanted->is_written) continue;
            if (next[0] != (int32_t)next[0] || next[1] != (int32_t)next[1]) {
                status = fail(call, halide_error_code_buffer_extents_too_large,
                              "what is needed of `%s` overflows i32", wanted->name);
            }
            slots[i].given->dim[d] =
                (halide_dimension_t){(int32_t)next[0], next[1] > 0 ? (int32_t)next[1] : 0, 0, 0};
        }
        if (asks && status == 0) status = lay_out(call, wanted, slots[i].given);
    }
    table_release(call, bounds, bytes);
    return status;
}

/* Compares two scalars of any type. Flipping the sign bit orders signed values as unsigned ones. */
static bool is_less(struct halide_type_t type, const void *first, const void *second) {
    struct halide_scalar_value_t a = {{0}}, b = {{0}};
    memcpy(&a, first, (size_t)scalar_bytes(type));
    memcpy(&b, second, (size_t)scalar_bytes(type));
    if (type.code == halide_type_float && type.bits == 32) return a.u.f32 < b.u.f32;
    if (type.code == halide_type_float && type.bits == 64) return a.u.f64 < b.u.f64;
    uint64_t sign = type.code == halide_type_uint ? 0 : (uint64_t)1 << (type.bits - 1);
    /* Negative half floats grow downwards. */
    bool is_reversed = type.code != halide_type_int && (a.u.u64 & b.u.u64 & sign) != 0;
    return is_reversed ? b.u.u64 < a.u.u64 : (a.u.u64 ^ sign) < (b.u.u64 ^ sign);
}

/* Compiled code has one code for all preconditions, and Halide has two more for ranges. */
static int precondition_code(const struct halide_rt_pipeline *pipeline, const void **arguments) {
    for (int i = 0; i < pipeline->parameter_count; i++) {
        const struct halide_rt_parameter *wanted = &pipeline->parameters[i];
        for (int k = 0; k == 0 || (k < wanted->length && !wanted->is_buffer); k++) {
            const char *value = (const char *)arguments[i] + (size_t)k * scalar_bytes(wanted->type);
            if (wanted->min && is_less(wanted->type, value, wanted->min))
                return halide_error_code_param_too_small;
            if (wanted->max && is_less(wanted->type, wanted->max, value))
                return halide_error_code_param_too_large;
        }
    }
    return halide_error_code_requirement_failed;
}

static int run_on_host(Call *call, const void **arguments, struct halide_rt_slot *slots) {
    int status = call->level->entry(call, arguments);
    for (int i = 0; i < call->pipeline->parameter_count && status == 0; i++) {
        if (call->pipeline->parameters[i].is_written && slots[i].given->device)
            slots[i].given->flags |= halide_buffer_flag_host_dirty;
    }
    return status;
}

static int run(void *user_context, const struct halide_rt_pipeline *pipeline,
               const void **arguments, struct halide_rt_slot *slots, bool is_old) {
    Call call = {TABLE, user_context, pipeline, choose_level(pipeline),
                 arguments, NULL, is_old, false, PHASE_AS_GIVEN};
    if (!call.level)
        return fail(&call, halide_error_code_generic_error,
                    "it was not compiled for this processor");
    bool is_query = false;
    int status;
    for (int i = 0; i < pipeline->parameter_count; i++) {
        const struct halide_rt_parameter *wanted = &pipeline->parameters[i];
        if (!wanted->is_buffer && !arguments[i])
            return fail(&call, halide_error_code_buffer_argument_is_null, "`%s` is null",
                        wanted->name);
        if (!wanted->is_buffer) continue;
        halide_buffer_t *given = slots[i].given = (halide_buffer_t *)arguments[i];
        if ((status = check_shape(&call, wanted, given)) != 0) return status;
        is_query |= asks_for_bounds(given);
        for (int d = 0; d < wanted->dimensions; d++) {
            slots[i].dims[d] = (struct hl_dimension){given->dim[d].min, given->dim[d].extent,
                                                            given->dim[d].stride};
        }
        slots[i].buffer = (struct hl_buffer){given->host, slots[i].dims, NULL, slots[i].dims, 1, 0};
        bool is_part = given->flags & halide_rt_buffer_flag_within;
        if (is_part && (status = take_whole(&call, wanted, &slots[i])) != 0) return status;
        arguments[i] = &slots[i].buffer;
    }
    if (is_query) {
        status = answer_bounds(&call, arguments, slots);
    } else if ((status = check_buffers(&call, slots)) == 0) {
        halide_rt_runner *runner = call.level->run_on_device;
        status = (runner ? runner : run_on_host)(&call, arguments, slots);
    }
    return status == halide_error_code_requirement_failed ? precondition_code(pipeline, arguments)
                                                          : status;
}

WEAK int halide_rt_call_5(void *user_context, const struct halide_rt_pipeline *pipeline,
                          const void **arguments, struct halide_rt_slot *slots) {
    return run(user_context, pipeline, arguments, slots, false);
}

/* Describes each `buffer_t` as a `halide_buffer_t`, and copies any answer about bounds back. */
WEAK int halide_rt_call_old_5(void *user_context, const struct halide_rt_pipeline *pipeline,
                              const void **arguments, struct halide_rt_slot *slots) {
    for (int i = 0; i < pipeline->parameter_count; i++) {
        const struct halide_rt_parameter *wanted = &pipeline->parameters[i];
        buffer_t *old = slots[i].old = wanted->is_buffer ? (buffer_t *)arguments[i] : NULL;
        if (!old) continue;
        struct halide_type_t type = wanted->type;
        if ((uint64_t)old->elem_size != scalar_bytes(type))
            type.bits =
                (uint8_t)(old->elem_size > 0 && old->elem_size < 32 ? old->elem_size * 8 : 0);
        uint64_t flags = old->dev_dirty ? halide_buffer_flag_device_dirty : 0;
        slots[i].upgraded = (halide_buffer_t){
            old->dev, NULL, old->host, flags, type, rank_of(wanted), slots[i].upgraded_dims, NULL};
        for (int d = 0; d < HALIDE_RT_OLD_DIMENSIONS; d++)
            slots[i].upgraded_dims[d] =
                (halide_dimension_t){old->min[d], old->extent[d], old->stride[d], 0};
        arguments[i] = &slots[i].upgraded;
    }
    int status = run(user_context, pipeline, arguments, slots, true);
    for (struct halide_rt_slot *slot = slots;
         slot < slots + pipeline->parameter_count && status == 0; slot++) {
        if (!slot->old || !asks_for_bounds(&slot->upgraded)) continue;
        slot->old->elem_size = (int32_t)scalar_bytes(slot->upgraded.type);
        for (int d = 0; d < slot->upgraded.dimensions; d++) {
            halide_dimension_t dim = slot->upgraded_dims[d];
            slot->old->min[d] = dim.min, slot->old->extent[d] = dim.extent,
            slot->old->stride[d] = dim.stride;
        }
    }
    return status;
}


/* The entries of the table that all compiled code uses. */

struct Message {
    char text[1024];
    size_t length;
};

static void append_list(struct Message *message, const char *format, va_list values) {
    size_t room = sizeof message->text - message->length;
    int length = vsnprintf(message->text + message->length, room, format, values);
    if (length > 0) message->length += (size_t)length < room ? (size_t)length : room - 1;
}

static void append(struct Message *message, const char *format, ...) {
    va_list values;
    va_start(values, format);
    append_list(message, format, values);
    va_end(values);
}

/* With the fewest digits that tell it from its neighbours. */
static void append_float(struct Message *message, double value, bool is_single) {
    char digits[32];
    for (int count = 6; count <= 17; count++) {
        snprintf(digits, sizeof digits, "%.*g", count, value);
        if (is_single ? strtof(digits, NULL) == (float)value : strtod(digits, NULL) == value) break;
    }
    append(message, "%s", digits);
}

static void send(Call *call, const struct Message *message) {
    if (!atomic_exchange(&call->has_failed, true)) halide_error(call->user_context, message->text);
}

/* Reports a failure under the pipeline's name, unless one was reported before, and gives `code`. */
static int fail(Call *call, int code, const char *format, ...) {
    struct Message message = {"", 0};
    append(&message, "%s: ", call->pipeline->name);
    va_list values;
    va_start(values, format);
    append_list(&message, format, values);
    va_end(values);
    send(call, &message);
    return code;
}

static void table_report(Call *call, int32_t code, const struct hl_part *parts, size_t count) {
    struct Message message = {"", 0};
    for (const struct hl_part *part = parts; part < parts + count; part++) {
        struct halide_scalar_value_t value = {{part->bits}};
        switch (part->kind) {
        case HL_PART_KIND_TEXT:
            append(&message, "%.*s", (int)part->bits, part->bits ? part->text : "");
            break;
        case HL_PART_KIND_SIGNED: append(&message, "%lld", (long long)value.u.i64); break;
        case HL_PART_KIND_F32: append_float(&message, value.u.f32, true); break;
        case HL_PART_KIND_F64: append_float(&message, value.u.f64, false); break;
        case HL_PART_KIND_BOOL: append(&message, part->bits ? "true" : "false"); break;
        default: append(&message, "%llu", (unsigned long long)part->bits);
        }
    }
    if (code) {
        send(call, &message);
    } else {
        append(&message, "\n");
        halide_print(call->user_context, message.text);
    }
}

/* A program's own allocator may align less than compiled code needs. */
static void *table_allocate(Call *call, size_t bytes) {
    bool fits = bytes <= SIZE_MAX - ALIGNMENT_ROOM;
    void *memory =
        fits ? aligned_within(halide_malloc(call->user_context, bytes + ALIGNMENT_ROOM)) : NULL;
    if (!memory)
        fail(call, halide_error_code_out_of_memory, "there is no memory for %zu bytes", bytes);
    return memory;
}

static void table_release(Call *call, void *memory, size_t bytes) {
    (void)bytes;
    if (memory) halide_free(call->user_context, block_around(memory));
}

struct Loop {
    Call *call;
    hl_task *task;
    const void *closure;
    int64_t first;
};

static int run_iteration(void *user_context, int index, uint8_t *closure) {
    const struct Loop *loop = (const struct Loop *)(void *)closure;
    (void)user_context;
    return loop->task(loop->call, loop->closure, loop->first + index);
}

/* The hook counts in `int`s, so a longer loop goes to it in pieces. */
static int32_t share_among_threads(Call *call, hl_task *task, const void *closure, int64_t min,
                                   int64_t extent) {
    int status = 0;
    for (int64_t done = 0; done < extent && status == 0; done += INT_MAX) {
        struct Loop loop = {call, task, closure, min + done};
        int count = extent - done < INT_MAX ? (int)(extent - done) : INT_MAX;
        status = halide_do_par_for(call->user_context, run_iteration, 0, count, (uint8_t *)&loop);
    }
    return status;
}

static int32_t table_parallel_for(Call *call, hl_task *task, const void *closure, int64_t min,
                                  int64_t extent) {
    if (call->phase != PHASE_DIVIDED_AMONG_THREADS)
        return share_among_threads(call, task, closure, min, extent);
    int32_t status = 0;
    for (int64_t done = 0; done < extent && status == 0; done++)
        status = task(call, closure, min + done);
    return status;
}

static int64_t table_thread_count(Call *call) {
    return call->phase == PHASE_DIVIDED_AMONG_THREADS ? 1 : halide_get_num_threads();
}

static int32_t table_recall(Call *call, const struct hl_bytes *blocks, size_t keys,
                            size_t results) {
    return cache_recall(call->level->entry, blocks, keys, keys + results);
}

static void table_remember(Call *call, const struct hl_bytes *blocks, size_t keys,
                           size_t results) {
    cache_remember(call->level->entry, blocks, keys + results);
}

/* The old items are freed only once there is room for the new, so a failure changes nothing. */
static int32_t table_deliver(Call *call, size_t argument, const void *items, size_t bytes) {
    const struct halide_rt_parameter *wanted = &call->pipeline->parameters[argument];
    halide_rt_list_t *list = (halide_rt_list_t *)call->arguments[argument];
    if (bytes > list->capacity_bytes) {
        void *larger = halide_malloc(call->user_context, bytes);
        if (!larger)
            return fail(call, halide_error_code_out_of_memory,
                        "there is no memory for a list of %zu bytes", bytes);
        if (list->items) halide_free(call->user_context, list->items);
        list->items = larger, list->capacity_bytes = bytes;
    }
    if (bytes > 0) memcpy(list->items, items, bytes);
    size_t scalars = wanted->length > 0 ? (size_t)wanted->length : 1;
    list->length = bytes / (scalars * (size_t)scalar_bytes(wanted->type));
    return 0;
}

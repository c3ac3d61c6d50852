
/* A call of code with kernels, and the entries of the table that such code uses. */

/* Bytes with no gaps, on the host and on a device. */
struct hl_mirror {
    /* Compiled code reads this, so it comes first. */
    void *host;
    size_t bytes;
    /* It has the device's memory and the flags. It is the caller's, or else `own`. */
    halide_buffer_t *buffer;
    halide_buffer_t own;
    /* The next use may throw the contents away. */
    bool is_blank;
};

static void begin_mirror(struct hl_mirror *mirror, void *host, size_t bytes, bool is_blank) {
    *mirror = (struct hl_mirror){host, bytes, &mirror->own, {.host = host}, is_blank};
}

static void end_mirror(Call *call, struct hl_mirror *mirror) {
    lock(&device_lock);
    if (mirror->own.device)
        spare_memory(call->driver, mirror->bytes, place_of(&mirror->own).memory);
    leave(call, NULL, detach(&mirror->own));
    call->table.release(call, mirror->own.host, mirror->bytes + 1);
}

static struct hl_mirror *allocate_mirror(Call *call, size_t bytes, int32_t on_host) {
    /* A size that cannot be rounded up gets the allocator's error. */
    struct hl_mirror *mirror =
        call->table.allocate(call, bytes > PTRDIFF_MAX ? SIZE_MAX : sizeof *mirror);
    void *host = mirror && on_host ? call->table.allocate(call, bytes + 1) : NULL;
    if (!mirror || (on_host && !host))
        return call->table.release(call, mirror, sizeof *mirror), NULL;
    begin_mirror(mirror, host, bytes, true);
    return mirror;
}

static void release_mirror(Call *call, struct hl_mirror *mirror) {
    if (mirror) end_mirror(call, mirror);
    call->table.release(call, mirror, sizeof *mirror);
}

static int bring_to_host(struct hl_mirror *mirror, bool writes) {
    halide_buffer_t *buffer = mirror->buffer;
    if (!mirror->host)
        return REFUSE(host_is_null, "it uses a buffer on the host that has no memory there");
    if (buffer->flags & DEVICE_DIRTY && !mirror->is_blank && mirror->bytes > 0 &&
        !copy_run((struct Side){buffer, false}, 0, (struct Side){buffer, true}, 0, mirror->bytes))
        return halide_error_code_copy_to_host_failed;
    buffer->flags &= ~(uint64_t)DEVICE_DIRTY;
    if (writes || mirror->is_blank) mark_written(buffer, false);
    mirror->is_blank = false;
    return 0;
}

static int32_t use_on_host(Call *call, struct hl_mirror *mirror, int32_t writes) {
    lock(&device_lock);
    return leave(call, NULL, bring_to_host(mirror, writes));
}

static int bring_to_device(struct hl_mirror *mirror, struct Driver *driver, bool writes) {
    halide_buffer_t *buffer = mirror->buffer;
    if (!buffer->device && buffer->host) buffer->flags |= HOST_DIRTY;
    int status = allocate_on_device(buffer, driver, mirror->bytes);
    if (status != 0) return status;
    if (buffer->flags & HOST_DIRTY && buffer->host && !mirror->is_blank && mirror->bytes > 0 &&
        !copy_run((struct Side){buffer, true}, 0, (struct Side){buffer, false}, 0, mirror->bytes))
        return halide_error_code_copy_to_device_failed;
    buffer->flags &= ~(uint64_t)HOST_DIRTY;
    if (writes || mirror->is_blank) mark_written(buffer, true);
    mirror->is_blank = false;
    return 0;
}

/* The driver that `HALIDE_DEVICE` names, or else the first that starts and has code. */
static bool choose_driver(Call *call, const struct hl_code *code) {
    struct Driver *drivers[] = {&cuda_driver, &opencl_driver};
    const char *named = getenv("HALIDE_DEVICE");
    char reasons[2][400] = {"it was not compiled for cuda", "it was not compiled for opencl"};
    bool is_named = named && *named;
    for (int i = 0; i < 2; i++) {
        if (is_named ? named_index(drivers[i]) < 0 : form_of(code, drivers[i]->form).length == 0)
            continue;
        /* A driver that failed is not tried on every call, once a later one has started. */
        if (!is_named && i == 0 && !cuda_driver.is_open && opencl_driver.is_open &&
            form_of(code, opencl_driver.form).length > 0)
            continue;
        if (start(drivers[i])) return call->driver = drivers[i], true;
        if (is_named) return false;
        snprintf(reasons[i], sizeof reasons[i], "%.399s", trouble);
    }
    if (is_named)
        return complain("HALIDE_DEVICE is `%.100s`, and not cuda or opencl, alone or as in cuda:1",
                        named);
    return complain("there is no device: %s; %s", reasons[0], reasons[1]);
}

static bool fits(const struct Driver *driver, const struct Loaded *kernel,
                 const struct hl_shape *shape) {
    const int64_t *threads = shape->threads, *most = driver->most_threads;
    if (threads[0] > most[0] || threads[1] > most[1] || threads[2] > most[2] ||
        threads[0] * threads[1] * threads[2] > kernel->most_threads)
        return complain("a block of %lld x %lld x %lld threads is too large for the device",
                        (long long)threads[0], (long long)threads[1], (long long)threads[2]);
    return shape->shared_bytes <= driver->shared_bytes ||
           complain("a block needs %lld bytes of shared memory, but may have %lld",
                    (long long)shape->shared_bytes, (long long)driver->shared_bytes);
}

/* Launches a grid in as many pieces as the device's limits need.
 *
 * A kernel's arguments are its buffers, its scalars, and the position of the piece's first block on
 * each of the three axes. `values`, `arguments` and `sizes` have room for an entry for each. */
static int launch_pieces(Call *call, struct hl_kernel *kernel, const struct hl_shape *shape,
                         struct hl_mirror *const *mirrors, const uint64_t *scalars,
                         uint64_t *values, uint64_t **arguments, uint8_t *sizes) {
    if (!call->driver && !choose_driver(call, kernel->code))
        return halide_error_code_gpu_device_error;
    struct Driver *driver = call->driver;
    const struct Loaded *loaded = load_kernel(driver, kernel);
    if (!loaded || !fits(driver, loaded, shape)) return halide_error_code_device_run_failed;
    size_t count = 0;
    for (; count < kernel->writes.length; count++) {
        int status =
            bring_to_device(mirrors[count], driver, ((uint8_t *)kernel->writes.start)[count]);
        if (status != 0) return status;
        values[count] = place_of(mirrors[count]->buffer).memory, sizes[count] = sizeof(void *);
    }
    for (size_t i = 0; i < kernel->sizes.length; i++, count++)
        values[count] = scalars[i], sizes[count] = ((uint8_t *)kernel->sizes.start)[i];
    uint64_t *first = &values[count];
    for (int axis = 0; axis < 3; axis++) first[axis] = 0, sizes[count++] = 8;
    for (size_t i = 0; i < count; i++) arguments[i] = &values[i];

    for (struct Piece piece = {*shape, count, arguments, sizes};;) {
        int axis;
        for (axis = 0; axis < 3; axis++) {
            int64_t left = shape->grid[axis] - (int64_t)first[axis],
                    most = driver->most_blocks[axis];
            piece.shape.grid[axis] = left < most ? left : most;
        }
        if (!driver->launch(loaded->handle, &piece)) return halide_error_code_device_run_failed;
        for (axis = 0; axis < 3; first[axis++] = 0) {
            first[axis] += (uint64_t)piece.shape.grid[axis];
            if ((int64_t)first[axis] < shape->grid[axis]) break;
        }
        if (axis == 3) return 0;
    }
}

static int32_t launch(Call *call, struct hl_kernel *kernel, const struct hl_shape *shape,
                      struct hl_mirror *const *mirrors, const uint64_t *scalars) {
    if (shape->grid[0] < 1 || shape->grid[1] < 1 || shape->grid[2] < 1) return 0;
    size_t count = kernel->writes.length + kernel->sizes.length + 3;
    /* One allocation holds three arrays: the values, their addresses and their sizes. */
    size_t bytes = (2 * sizeof(uint64_t) + sizeof(uint8_t)) * count;
    uint64_t *room = call->table.allocate(call, bytes);
    if (!room) return halide_error_code_out_of_memory;
    lock(&device_lock);
    int status = leave(call, NULL,
                       launch_pieces(call, kernel, shape, mirrors, scalars, room,
                                     (uint64_t **)(room + count), (uint8_t *)(room + 2 * count)));
    call->table.release(call, room, bytes);
    return status;
}

/* A buffer argument. Kernels use the caller's own memory if it has no gaps, runs forwards and
 * starts an aligned block on the device, and otherwise a packed copy. */
struct Operand {
    struct hl_mirror mirror;
    halide_buffer_t packed;
    halide_dimension_t dims[MOST_DIMENSIONS];
};

/* Keeps the order of the strides. Sets `is_same` if none changes. */
static int pack_dimensions(struct Operand *operand, const halide_buffer_t *given, bool *is_same) {
    int order[MOST_DIMENSIONS], count = order_of(given, order);
    int64_t stride = 1;
    operand->packed = (halide_buffer_t){
        .type = given->type, .dimensions = given->dimensions, .dim = operand->dims};
    for (int d = 0; d < given->dimensions; d++) operand->dims[d] = given->dim[d];
    *is_same = true;
    for (int i = 0; i < count && !is_empty(given); stride *= given->dim[order[i++]].extent) {
        if (stride > INT32_MAX)
            return REFUSE(buffer_extents_too_large, "a packed stride overflows i32");
        *is_same &= given->dim[order[i]].stride == stride;
        operand->dims[order[i]].stride = (int32_t)stride;
    }
    return check_buffer(&operand->packed);
}

/* Checks a buffer, and points the operand's mirror at it if kernels can use it as it is. */
static int examine(Call *call, struct Operand *operand, halide_buffer_t *given, bool is_blank) {
    bool is_direct;
    int status = check_buffer(given);
    if (status != 0 || (status = pack_dimensions(operand, given, &is_direct)) != 0) return status;
    if (given->device) {
        if (!call->driver) call->driver = driver_of(given->device_interface);
        if ((status = check_fit(given, call->driver)) != 0) return status;
        struct Place place = place_of(given);
        is_direct &= place.offset == 0 && (!call->driver->has_addresses || place.memory % 16 == 0);
    }
    begin_mirror(&operand->mirror, NULL, bytes_of(&operand->packed), is_blank);
    if (is_direct && !call->is_old)
        operand->mirror.buffer = given, operand->mirror.host = given->host;
    return 0;
}

static int fill_packed(struct Operand *operand, halide_buffer_t *given) {
    int status = given->host ? copy_to_host(given) : 0;
    if (status != 0 || copy_points((struct Side){&operand->packed, false}, latest_side(given)))
        return status;
    return halide_error_code_copy_to_host_failed;
}

/* Makes the operand of a buffer, with a packed copy if it needs one, and puts it in the slot. */
static int prepare(Call *call, struct Operand *operand, const struct halide_rt_parameter *wanted,
                   struct halide_rt_slot *slot) {
    struct hl_mirror *mirror = &operand->mirror;
    lock(&device_lock);
    int status = leave(call, NULL, examine(call, operand, slot->given, !wanted->is_read));
    if (status == 0 && mirror->buffer != slot->given) {
        mirror->host = mirror->own.host = operand->packed.host =
            call->table.allocate(call, mirror->bytes + 1);
        if (!mirror->host) return halide_error_code_out_of_memory;
        for (int d = 0; d < wanted->dimensions; d++) slot->dims[d].stride = operand->dims[d].stride;
        lock(&device_lock);
        status = leave(call, NULL, wanted->is_read ? fill_packed(operand, slot->given) : 0);
    }
    slot->buffer.host = mirror->host, slot->buffer.mirror = mirror;
    return status;
}

/* Gives the caller an output that was packed. */
static int deliver(struct Operand *operand, halide_buffer_t *given) {
    int status = bring_to_host(&operand->mirror, false);
    if (status != 0) return status;
    if (!copy_points((struct Side){given, !given->host}, (struct Side){&operand->packed, false}))
        return halide_error_code_copy_to_device_failed;
    mark_written(given, !given->host);
    return 0;
}

WEAK int halide_rt_run_on_device_5(Call *call, const void **arguments,
                                   struct halide_rt_slot *slots) {
    const struct halide_rt_parameter *wanted = call->pipeline->parameters;
    int count = call->pipeline->parameter_count, status = 0;
    size_t bytes = sizeof(struct Operand) * (size_t)count;
    struct Operand *operands = call->table.allocate(call, bytes);
    if (!operands) return halide_error_code_out_of_memory;
    memset(operands, 0, bytes);
    call->table.allocate_mirror = allocate_mirror, call->table.release_mirror = release_mirror;
    call->table.use_on_host = use_on_host, call->table.launch = launch;

    for (int i = 0; i < count && status == 0; i++) {
        if (wanted[i].is_buffer) status = prepare(call, &operands[i], &wanted[i], &slots[i]);
    }
    if (status == 0) status = call->level->entry(call, arguments);
    for (int i = 0; i < count; i++) {
        if (status == 0 && wanted[i].is_written && operands[i].packed.host) {
            lock(&device_lock);
            status = leave(call, NULL, deliver(&operands[i], slots[i].given));
        }
        end_mirror(call, &operands[i].mirror);
    }
    call->table.release(call, operands, bytes);
    return status;
}

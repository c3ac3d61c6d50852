
/* A buffer's memory on a device, which has the strides of its memory on the host. `device` is the
 * address of the point at the mins, or for a driver with no addresses points at its `Place`.
 * Each function here needs the lock, and returns 0 or a code whose reason is in `trouble`. */

enum {
    HOST_DIRTY = halide_buffer_flag_host_dirty,
    DEVICE_DIRTY = halide_buffer_flag_device_dirty,
    MOST_DIMENSIONS = 16
};

static const struct halide_device_interface_t cuda_interface, opencl_interface;

static struct Driver *driver_of(const struct halide_device_interface_t *interface) {
    return interface == &cuda_interface     ? &cuda_driver
           : interface == &opencl_interface ? &opencl_driver
                                            : NULL;
}

static struct Place place_of(const halide_buffer_t *buffer) {
    if (driver_of(buffer->device_interface)->has_addresses)
        return (struct Place){buffer->device, 0};
    return *(const struct Place *)(uintptr_t)buffer->device;
}

static int attach(halide_buffer_t *buffer, const struct Driver *driver, struct Place place) {
    if (driver->has_addresses) {
        buffer->device = place.memory + place.offset;
    } else {
        struct Place *kept = malloc(sizeof *kept);
        if (!kept) return REFUSE(out_of_memory, "there is no memory for a device's handle");
        *kept = place;
        buffer->device = (uintptr_t)kept;
    }
    buffer->device_interface = driver == &cuda_driver ? &cuda_interface : &opencl_interface;
    return 0;
}

static int detach(halide_buffer_t *buffer) {
    if (buffer->device && !driver_of(buffer->device_interface)->has_addresses)
        free((void *)(uintptr_t)buffer->device);
    buffer->device = 0, buffer->device_interface = NULL;
    buffer->flags &= ~(uint64_t)DEVICE_DIRTY;
    return 0;
}

static size_t bytes_of(const halide_buffer_t *buffer) {
    return is_empty(buffer) ? 0 : (size_t)span_of(buffer, 0).bytes;
}

static bool runs_backwards(const halide_buffer_t *buffer) {
    return !is_empty(buffer) && span_of(buffer, 0).start != (uintptr_t)buffer->host;
}

/* What every function asks of a buffer. It starts the driver of one that has device memory. */
static int check_buffer(const halide_buffer_t *buffer) {
    if (!buffer || (buffer->dimensions > 0 && !buffer->dim))
        return REFUSE(buffer_argument_is_null, "a buffer or its `dim` is null");
    if (buffer->dimensions < 0 || buffer->dimensions > MOST_DIMENSIONS)
        return REFUSE(bad_dimensions, "a buffer has %d dimensions", (int)buffer->dimensions);
    if (buffer->type.bits == 0 || buffer->type.lanes > 1)
        return REFUSE(bad_type, "a buffer does not hold scalars");
    for (int d = 0; d < buffer->dimensions; d++) {
        if (buffer->dim[d].extent < 0)
            return REFUSE(buffer_extents_negative, "a buffer has a negative extent");
    }
    if (!is_empty(buffer) && span_of(buffer, 0).bytes == UINT64_MAX)
        return REFUSE(buffer_allocation_too_large, "a buffer spans more bytes than memory can");
    if (!buffer->device && buffer->device_interface)
        return REFUSE(device_interface_no_device, "a buffer has an interface, but no `device`");
    if ((buffer->device || buffer->flags & DEVICE_DIRTY) && !buffer->device_interface)
        return REFUSE(no_device_interface, "a buffer is on a device, but has no interface");
    if (buffer->flags & HOST_DIRTY && buffer->flags & DEVICE_DIRTY)
        return REFUSE(host_and_device_dirty, "a buffer is dirty on both the host and the device");
    if (!buffer->device) return 0;
    if (!driver_of(buffer->device_interface))
        return REFUSE(incompatible_device_interface, "a buffer's interface is another runtime's");
    return start(driver_of(buffer->device_interface)) ? 0 : halide_error_code_gpu_device_error;
}

/* Whether a buffer has memory on this driver's device, or can be given some. */
static int check_fit(const halide_buffer_t *buffer, struct Driver *driver) {
    if (!driver) return REFUSE(no_device_interface, "the interface is null, or another runtime's");
    if (buffer->device && driver_of(buffer->device_interface) != driver)
        return REFUSE(incompatible_device_interface, "a buffer is on another device than %s's",
                      driver->name);
    if (runs_backwards(buffer))
        return REFUSE(device_malloc_failed, "memory on a device cannot have a negative stride");
    return start(driver) ? 0 : halide_error_code_gpu_device_error;
}

static int allocate_on_device(halide_buffer_t *buffer, struct Driver *driver, size_t bytes) {
    uint64_t memory;
    if (buffer->device) return 0;
    if (!take_memory(driver, bytes, &memory)) return halide_error_code_device_malloc_failed;
    int status = attach(buffer, driver, (struct Place){memory, 0});
    if (status != 0) driver->free(memory);
    return status;
}

static int free_on_device(halide_buffer_t *buffer) {
    if (buffer->device) driver_of(buffer->device_interface)->free(place_of(buffer).memory);
    return detach(buffer);
}

/* One side of a buffer. */
struct Side {
    const halide_buffer_t *buffer;
    bool is_device;
};

static struct Side latest_side(const halide_buffer_t *buffer) {
    return (struct Side){buffer, buffer->flags & DEVICE_DIRTY || !buffer->host};
}

/* Copies bytes that are side by side, and so far from each side's point at the mins. */
static bool copy_run(struct Side to, int64_t to_offset, struct Side from, int64_t from_offset,
                     size_t bytes) {
    uint8_t *source = from.is_device ? NULL : from.buffer->host + from_offset;
    uint8_t *target = to.is_device ? NULL : to.buffer->host + to_offset;
    if (source && target) return memmove(target, source, bytes), true;
    uint8_t *bounce = source || target ? NULL : malloc(bytes);
    if (!source && !target && !bounce) return complain("there is no memory for %zu bytes", bytes);
    bool is_done = true;
    if (from.is_device) {
        struct Place place = place_of(from.buffer);
        place.offset += (uint64_t)from_offset;
        source = target ? target : bounce;
        is_done = driver_of(from.buffer->device_interface)->download(source, place, bytes);
    }
    if (to.is_device && is_done) {
        struct Place place = place_of(to.buffer);
        place.offset += (uint64_t)to_offset;
        is_done = driver_of(to.buffer->device_interface)->upload(place, source, bytes);
    }
    free(bounce);
    return is_done;
}

/* The dimensions of a buffer that are stepped along, from the shortest step. Returns how many. */
static int order_of(const halide_buffer_t *buffer, int order[MOST_DIMENSIONS]) {
    int count = 0;
    for (int d = 0; d < buffer->dimensions; d++) {
        if (step_of(&buffer->dim[d]) == 0) continue;
        int at = count++;
        for (; at > 0 && step_of(&buffer->dim[order[at - 1]]) > step_of(&buffer->dim[d]); at--)
            order[at] = order[at - 1];
        order[at] = d;
    }
    return count;
}

/* Copies the points of `to` from `from`, which has them all. It touches no gap.
 *
 * The innermost dimensions that are dense on both sides make one run, and `steps` counts through the
 * others as an odometer does. A crop of 100 x 50 from a wider image is 50 runs of 100 scalars. */
static bool copy_points(struct Side to, struct Side from) {
    const halide_dimension_t *dim = to.buffer->dim, *other = from.buffer->dim;
    int64_t size = (int64_t)scalar_bytes(to.buffer->type), run = 1, to_at = 0, from_at = 0;
    int order[MOST_DIMENSIONS], steps[MOST_DIMENSIONS] = {0}, first = 0;
    int count = order_of(to.buffer, order);
    if (is_empty(to.buffer)) return true;
    for (int d = 0; d < to.buffer->dimensions; d++)
        from_at += ((int64_t)dim[d].min - other[d].min) * other[d].stride;
    while (first < count && dim[order[first]].stride == run && other[order[first]].stride == run)
        run *= dim[order[first++]].extent;
    while (copy_run(to, to_at * size, from, from_at * size, (size_t)(run * size))) {
        for (int i = first;; i++) {
            if (i == count) return true;
            int d = order[i];
            int64_t move = ++steps[i] < dim[d].extent ? 1 : 1 - (int64_t)dim[d].extent;
            to_at += move * dim[d].stride, from_at += move * other[d].stride;
            if (move == 1) break;
            steps[i] = 0;
        }
    }
    return false;
}

static int copy_to_host(halide_buffer_t *buffer) {
    if (!(buffer->flags & DEVICE_DIRTY)) return 0;
    if (!buffer->host) return REFUSE(host_is_null, "a buffer has no memory on the host");
    if (!copy_points((struct Side){buffer, false}, (struct Side){buffer, true}))
        return halide_error_code_copy_to_host_failed;
    buffer->flags &= ~(uint64_t)DEVICE_DIRTY;
    return 0;
}

/* Fresh memory is filled whatever the flags say. */
static int copy_to_device(halide_buffer_t *buffer, struct Driver *driver) {
    int status = check_fit(buffer, driver);
    if (status != 0) return status;
    if (!buffer->device && buffer->host) buffer->flags |= HOST_DIRTY;
    if ((status = allocate_on_device(buffer, driver, bytes_of(buffer))) != 0) return status;
    if (!(buffer->flags & HOST_DIRTY)) return 0;
    if (!buffer->host) return REFUSE(host_is_null, "a buffer has no memory on the host");
    if (!copy_points((struct Side){buffer, true}, (struct Side){buffer, false}))
        return halide_error_code_copy_to_device_failed;
    buffer->flags &= ~(uint64_t)HOST_DIRTY;
    return 0;
}

static void mark_written(halide_buffer_t *buffer, bool on_device) {
    buffer->flags &= ~(uint64_t)(HOST_DIRTY | DEVICE_DIRTY);
    buffer->flags |= on_device ? DEVICE_DIRTY : HOST_DIRTY;
}

/* Sets `offset` to where `part` starts within `whole`, in scalars, or returns false if it is not
 * within. Unless `sliced` is -1, `part` lacks that dimension, and lies at the coordinate `at` in it. */
static bool locate(const halide_buffer_t *whole, const halide_buffer_t *part, int sliced, int at,
                   int64_t *offset) {
    if (part->dimensions + (sliced >= 0) != whole->dimensions || sliced >= whole->dimensions ||
        scalar_bytes(part->type) != scalar_bytes(whole->type))
        return complain("two buffers differ in their types or their dimensions");
    *offset = 0;
    for (int d = 0, kept = 0; d < whole->dimensions; d++) {
        halide_dimension_t side =
            d == sliced ? (halide_dimension_t){at, 1, 0, 0} : part->dim[kept++];
        int64_t steps = (int64_t)side.min - whole->dim[d].min;
        if (steps < 0 || steps + side.extent > whole->dim[d].extent)
            return complain("a buffer is not within the other in dimension %d", d);
        *offset += steps * whole->dim[d].stride;
    }
    return true;
}

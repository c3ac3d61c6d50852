
/* Halide's functions for device memory. */

typedef const struct halide_device_interface_t *Interface;

/* Returns the status of `work`, which runs under the lock if the buffer is sound. */
#define WITH_BUFFER(buffer, work)                                                                  \
    lock(&device_lock);                                                                            \
    int status = check_buffer(buffer);                                                             \
    return leave(NULL, user_context, status != 0 ? status : (work))

static int checked_malloc(halide_buffer_t *buffer, struct Driver *driver) {
    int status = check_fit(buffer, driver);
    return status != 0 ? status : allocate_on_device(buffer, driver, bytes_of(buffer));
}

WEAK int halide_device_malloc(void *user_context, halide_buffer_t *buffer, Interface interface) {
    WITH_BUFFER(buffer, checked_malloc(buffer, driver_of(interface)));
}

WEAK int halide_device_free(void *user_context, halide_buffer_t *buffer) {
    /* A buffer that is dirty on both sides can still be freed. */
    if (buffer && buffer->device) buffer->flags &= ~(uint64_t)DEVICE_DIRTY;
    WITH_BUFFER(buffer, free_on_device(buffer));
}

static int sync_device(const halide_buffer_t *buffer) {
    if (!buffer->device) return REFUSE(no_device_interface, "a buffer is on no device");
    return driver_of(buffer->device_interface)->sync() ? 0 : halide_error_code_device_sync_failed;
}

WEAK int halide_device_sync(void *user_context, halide_buffer_t *buffer) {
    WITH_BUFFER(buffer, sync_device(buffer));
}

WEAK void halide_device_release(void *user_context, Interface interface) {
    lock(&device_lock);
    if (driver_of(interface)) drop_all_spare(driver_of(interface));
    leave(NULL, user_context, 0);
}

WEAK int halide_copy_to_host(void *user_context, halide_buffer_t *buffer) {
    WITH_BUFFER(buffer, copy_to_host(buffer));
}

WEAK int halide_copy_to_device(void *user_context, halide_buffer_t *buffer, Interface interface) {
    WITH_BUFFER(buffer, copy_to_device(
                            buffer, driver_of(interface ? interface : buffer->device_interface)));
}

WEAK int halide_device_and_host_malloc(void *user_context, halide_buffer_t *buffer,
                                       Interface interface) {
    int status = halide_device_malloc(user_context, buffer, interface);
    if (status != 0 || (buffer->host = halide_malloc(user_context, padded(bytes_of(buffer)))))
        return status;
    halide_device_free(user_context, buffer);
    halide_error(user_context, "there is no memory for a buffer on the host");
    return halide_error_code_out_of_memory;
}

WEAK int halide_device_and_host_free(void *user_context, halide_buffer_t *buffer) {
    int status = halide_device_free(user_context, buffer);
    if (status != 0) return status;
    if (buffer->host) halide_free(user_context, buffer->host);
    buffer->host = NULL, buffer->flags &= ~(uint64_t)(HOST_DIRTY | DEVICE_DIRTY);
    return 0;
}

static int copy_buffer(const halide_buffer_t *from, Interface interface, halide_buffer_t *to) {
    int64_t offset;
    int status = check_buffer(to);
    if (status != 0) return status;
    if (!locate(from, to, -1, 0, &offset)) return halide_error_code_device_buffer_copy_failed;
    if ((!from->host && !from->device) || (!interface && !to->host))
        return REFUSE(host_is_null, "a buffer has no memory on the host");
    struct Side source = latest_side(from);
    if (interface && (status = checked_malloc(to, driver_of(interface))) != 0) return status;
    if (!copy_points((struct Side){to, interface != NULL}, source))
        return halide_error_code_device_buffer_copy_failed;
    mark_written(to, interface != NULL);
    return 0;
}

WEAK int halide_buffer_copy(void *user_context, halide_buffer_t *from, Interface interface,
                            halide_buffer_t *to) {
    WITH_BUFFER(from, copy_buffer(from, interface, to));
}

static int share(const halide_buffer_t *whole, int sliced, int at, halide_buffer_t *part) {
    int64_t offset;
    if (!whole->device) return 0;
    if (!part || part->device)
        return REFUSE(device_crop_failed, "a crop is null, or is on a device already");
    if (!locate(whole, part, sliced, at, &offset)) return halide_error_code_device_crop_failed;
    struct Place place = place_of(whole);
    place.offset += (uint64_t)offset * scalar_bytes(whole->type);
    return attach(part, driver_of(whole->device_interface), place);
}

WEAK int halide_device_crop(void *user_context, const halide_buffer_t *whole,
                            halide_buffer_t *part) {
    WITH_BUFFER(whole, share(whole, -1, 0, part));
}

WEAK int halide_device_slice(void *user_context, const halide_buffer_t *whole, int dimension,
                             int at, halide_buffer_t *part) {
    WITH_BUFFER(whole, share(whole, dimension < 0 ? INT_MAX : dimension, at, part));
}

WEAK int halide_device_detach_native(void *user_context, halide_buffer_t *buffer) {
    if (buffer && buffer->device) buffer->flags &= ~(uint64_t)DEVICE_DIRTY;
    WITH_BUFFER(buffer, detach(buffer));
}

WEAK int halide_device_release_crop(void *user_context, halide_buffer_t *buffer) {
    return halide_device_detach_native(user_context, buffer);
}

static int wrap(halide_buffer_t *buffer, struct Driver *driver, uint64_t memory) {
    if (buffer->device || !memory)
        return REFUSE(device_wrap_native_failed, "the handle is null, or the buffer has one");
    int status = check_fit(buffer, driver);
    return status != 0 ? status : attach(buffer, driver, (struct Place){memory, 0});
}

WEAK int halide_device_wrap_native(void *user_context, halide_buffer_t *buffer, uint64_t memory,
                                   Interface interface) {
    WITH_BUFFER(buffer, wrap(buffer, driver_of(interface), memory));
}

static int version_of(void *user_context, struct Driver *driver, int *major, int *minor) {
    lock(&device_lock);
    int status = start(driver) ? 0 : halide_error_code_gpu_device_error;
    *major = driver->version[0], *minor = driver->version[1];
    return leave(NULL, user_context, status);
}

#define INTERFACE(api, native)                                                                     \
    static int api##_version(void *user_context, int *major, int *minor) {                         \
        return version_of(user_context, &api##_driver, major, minor);                              \
    }                                                                                              \
    static const struct halide_device_interface_t api##_interface = {                              \
        halide_device_malloc,                                                                      \
        halide_device_free,                                                                        \
        halide_device_sync,                                                                        \
        halide_device_release,                                                                     \
        halide_copy_to_host,                                                                       \
        halide_copy_to_device,                                                                     \
        halide_device_and_host_malloc,                                                             \
        halide_device_and_host_free,                                                               \
        halide_buffer_copy,                                                                        \
        halide_device_crop,                                                                        \
        halide_device_slice,                                                                       \
        halide_device_release_crop,                                                                \
        halide_device_wrap_native,                                                                 \
        halide_device_detach_native,                                                               \
        api##_version,                                                                             \
        NULL};                                                                                     \
    WEAK Interface halide_##api##_device_interface(void) {                                         \
        return &api##_interface;                                                                   \
    }                                                                                              \
    WEAK int halide_##api##_wrap_##native(void *user_context, halide_buffer_t *buffer,             \
                                          uint64_t memory) {                                       \
        return halide_device_wrap_native(user_context, buffer, memory, &api##_interface);          \
    }                                                                                              \
    WEAK int halide_##api##_detach_##native(void *user_context, halide_buffer_t *buffer) {         \
        return halide_device_detach_native(user_context, buffer);                                  \
    }                                                                                              \
    WEAK uintptr_t halide_##api##_get_##native(void *user_context, halide_buffer_t *buffer) {      \
        (void)user_context;                                                                        \
        bool has_one = buffer && buffer->device && buffer->device_interface == &api##_interface;   \
        return has_one ? (uintptr_t)place_of(buffer).memory : 0;                                   \
    }

INTERFACE(cuda, device_ptr)
INTERFACE(opencl, cl_mem)


/* The handlers that a program can replace. */

#define HOOK(type, name, setter)                                                                   \
    static type name##_handler = halide_default_##name;                                            \
    WEAK type setter(type handler) {                                                               \
        type old = name##_handler;                                                                 \
        name##_handler = handler ? handler : halide_default_##name;                                \
        return old;                                                                                \
    }

HOOK(halide_print_t, print, halide_set_custom_print)
HOOK(halide_error_handler_t, error, halide_set_error_handler)
HOOK(halide_malloc_t, malloc, halide_set_custom_malloc)
HOOK(halide_free_t, free, halide_set_custom_free)
HOOK(halide_do_task_t, do_task, halide_set_custom_do_task)
HOOK(halide_do_par_for_t, do_par_for, halide_set_custom_do_par_for)

WEAK void halide_print(void *user_context, const char *text) {
    print_handler(user_context, text);
}

WEAK void halide_default_print(void *user_context, const char *text) {
    (void)user_context;
    fputs(text, stderr);
}

WEAK void halide_error(void *user_context, const char *message) {
    error_handler(user_context, message);
}

WEAK void halide_default_error(void *user_context, const char *message) {
    char line[1100];
    snprintf(line, sizeof line, "Error: %.1024s\n", message);
    halide_print(user_context, line);
}

WEAK void *halide_malloc(void *user_context, size_t bytes) {
    return malloc_handler(user_context, bytes);
}

WEAK void halide_free(void *user_context, void *memory) {
    free_handler(user_context, memory);
}

/* A block needs this many more bytes to hold an aligned one, with its own address before that. */
enum { ALIGNMENT = 64, ALIGNMENT_ROOM = ALIGNMENT + sizeof(void *) };

static void *aligned_within(void *block) {
    if (!block) return NULL;
    char *start = (char *)block + sizeof block;
    start += -(uintptr_t)start % ALIGNMENT;
    memcpy(start - sizeof block, &block, sizeof block);
    return start;
}

static void *block_around(void *aligned) {
    void *block;
    memcpy(&block, (char *)aligned - sizeof block, sizeof block);
    return block;
}

WEAK void *halide_default_malloc(void *user_context, size_t bytes) {
    (void)user_context;
    return bytes > SIZE_MAX - ALIGNMENT_ROOM ? NULL
                                             : aligned_within(malloc(bytes + ALIGNMENT_ROOM));
}

WEAK void halide_default_free(void *user_context, void *memory) {
    (void)user_context;
    if (memory) free(block_around(memory));
}

WEAK int halide_do_task(void *user_context, halide_task_t task, int index, uint8_t *closure) {
    return do_task_handler(user_context, task, index, closure);
}

WEAK int halide_default_do_task(void *user_context, halide_task_t task, int index,
                                uint8_t *closure) {
    return task(user_context, index, closure);
}

WEAK int halide_do_par_for(void *user_context, halide_task_t task, int min, int extent,
                           uint8_t *closure) {
    return do_par_for_handler(user_context, task, min, extent, closure);
}

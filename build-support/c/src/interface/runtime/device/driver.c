
/* What CUDA and OpenCL have in common. One lock guards all of it, and each has one queue, so memory
 * can be used again as soon as the work that needs it is queued. */

#if (defined(__unix__) || defined(__APPLE__)) && !defined(__wasm__)
#include <dlfcn.h>
#elif defined(_WIN32)
#define dlopen(file, flags) ((void *)LoadLibraryA(file))
#define dlsym(library, name) ((void *)GetProcAddress((HMODULE)(library), name))
#else
#define dlopen(file, flags) ((void)(file), NULL)
#define dlsym(library, name) ((void)(library), NULL)
#endif

/* A byte of a device's memory. */
struct Place {
    uint64_t memory, offset;
};

/* A module or a kernel that a driver has loaded. */
struct Loaded {
    uintptr_t number;
    void *handle;
    int64_t most_threads;
    struct Loaded *next;
};

/* A part of a launch that is within the device's limits. */
struct Piece {
    struct hl_shape shape;
    /* Each is 8 bytes, of which the kernel takes the first so many. */
    size_t count;
    uint64_t **arguments;
    const uint8_t *sizes;
};

enum { BUCKETS = 64, SPARE_BLOCKS = 32 };

/* A function that returns false has left the reason in `trouble`. */
struct Driver {
    const char *name;
    /* Its place in `struct hl_code`. */
    int form;
    /* Whether memory is known by an address, to which an offset can be added. */
    bool has_addresses;
    bool (*open)(struct Driver *, int index);
    bool (*allocate)(size_t bytes, uint64_t *memory);
    void (*free)(uint64_t memory);
    /* Both wait for the copy. */
    bool (*upload)(struct Place to, const void *from, size_t bytes);
    bool (*download)(void *to, struct Place from, size_t bytes);
    bool (*load)(const char *text, size_t needs, void **module);
    bool (*find)(struct Driver *, void *module, const char *name, struct Loaded *kernel);
    bool (*launch)(void *kernel, const struct Piece *);
    bool (*sync)(void);

    bool is_open;
    int64_t most_blocks[3], most_threads[3], shared_bytes;
    size_t abilities;
    int version[2];
    struct Loaded *loaded[BUCKETS];
    /* Memory that pipelines have finished with. An empty entry has no bytes. */
    struct Spare {
        uint64_t memory;
        size_t bytes;
    } spare[SPARE_BLOCKS];
    unsigned next_spare;
};

static Lock device_lock = UNLOCKED;
static char trouble[1024];

static bool complain(const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(trouble, sizeof trouble, format, values);
    va_end(values);
    return false;
}

#define REFUSE(code, ...) (complain(__VA_ARGS__), halide_error_code_##code)

/* Gives up the lock, and then reports a failure to the call, or with no call to the handler. */
static int leave(Call *call, void *user_context, int status) {
    char text[sizeof trouble + 256];
    if (status != 0) {
        snprintf(text, sizeof text, "%.250s%s%s", call ? call->pipeline->name : "",
                 call ? ": " : "", trouble);
    }
    unlock(&device_lock);
    if (status != 0 && call) {
        struct hl_part part = {HL_PART_KIND_TEXT, strlen(text), text};
        call->table.report(call, status, &part, 1);
    } else if (status != 0) {
        halide_error(user_context, text);
    }
    return status;
}

/* Fills a structure of pointers to functions, whose names each end in a space. */
static bool bind(const char *const *files, const char *names, void *functions) {
    void *library = NULL;
    for (const char *const *file = files; *file && !library; file++)
        library = dlopen(*file, RTLD_NOW);
    if (!library) return complain("%s cannot be loaded, so there is no driver", files[0]);
    for (char *next = functions; *names; next += sizeof(void *)) {
        char name[64] = "";
        size_t length = strcspn(names, " ");
        memcpy(name, names, length);
        void *function = dlsym(library, name);
        if (!function) return complain("%s is too old: it lacks %s", files[0], name);
        memcpy(next, &function, sizeof function);
        names += length + 1;
    }
    return true;
}

/* The index that `HALIDE_DEVICE` gives, or -1 if it does not name this driver. */
static int named_index(const struct Driver *driver) {
    const char *wanted = getenv("HALIDE_DEVICE");
    size_t length = strlen(driver->name);
    if (!wanted || strncmp(wanted, driver->name, length) != 0) return -1;
    if (wanted[length] == 0) return 0;
    const char *digits = wanted + length + 1;
    size_t count = strspn(digits, "0123456789");
    return wanted[length] == ':' && count > 0 && count < 5 && !digits[count] ? atoi(digits) : -1;
}

static bool start(struct Driver *driver) {
    if (driver->is_open) return true;
    int index = named_index(driver);
    return driver->is_open = driver->open(driver, index < 0 ? 0 : index);
}

static void drop_spare(struct Driver *driver, struct Spare *spare) {
    if (spare->bytes > 0) driver->free(spare->memory);
    spare->bytes = 0;
}

static void drop_all_spare(struct Driver *driver) {
    for (int i = 0; i < SPARE_BLOCKS; i++) drop_spare(driver, &driver->spare[i]);
}

/* The next multiple of 16 above a size. It is never 0, and kernels may touch the whole word around
 * a byte. */
static size_t padded(size_t bytes) {
    return (bytes | 15) + 1;
}

static bool take_memory(struct Driver *driver, size_t bytes, uint64_t *memory) {
    for (struct Spare *spare = driver->spare; spare < driver->spare + SPARE_BLOCKS; spare++) {
        if (spare->bytes != padded(bytes)) continue;
        *memory = spare->memory, spare->bytes = 0;
        return true;
    }
    if (driver->allocate(padded(bytes), memory)) return true;
    drop_all_spare(driver);
    return driver->allocate(padded(bytes), memory);
}

/* Keeps memory for `take_memory`. If every entry is full, they give way in turn. */
static void spare_memory(struct Driver *driver, size_t bytes, uint64_t memory) {
    struct Spare *spare = driver->spare;
    while (spare < driver->spare + SPARE_BLOCKS && spare->bytes > 0) spare++;
    if (spare == driver->spare + SPARE_BLOCKS)
        spare = &driver->spare[driver->next_spare++ % SPARE_BLOCKS];
    drop_spare(driver, spare);
    *spare = (struct Spare){memory, padded(bytes)};
}

/* The entry of a descriptor, whose handle is null until it is loaded. A descriptor is known by a
 * number, since other code may later be loaded at its address. The numbers count down because
 * Rust's runtime, which may share it, counts up. */
static struct Loaded *entry_of(struct Driver *driver, atomic_uintptr_t *state) {
    static uintptr_t numbered;
    uintptr_t none = 0;
    if (*state == 0) atomic_compare_exchange_strong(state, &none, --numbered);
    struct Loaded **link = &driver->loaded[*state % BUCKETS];
    while (*link && (*link)->number != *state) link = &(*link)->next;
    if (!*link && (*link = calloc(1, sizeof **link))) (*link)->number = *state;
    return *link;
}

/* Code that is older than an API has no form for it. */
static struct hl_bytes form_of(const struct hl_code *code, int api) {
    return api < HL_FIRST_FORMS + code->added_forms ? code->forms[api] : (struct hl_bytes){NULL, 0};
}

static bool load_code(struct Driver *driver, const struct hl_code *code, void **module) {
    static const char *const needs[] = {"f64", "correctly rounded division and square root",
                                        "subnormal f32", "64-bit atomics"};
    for (int bit = 0; bit < 4; bit++) {
        if ((code->needs & ~driver->abilities) >> bit & 1)
            return complain("the device lacks %s, and so cannot give the CPU's results",
                            needs[bit]);
    }
    if (form_of(code, driver->form).length == 0)
        return complain("it was not compiled for %s", driver->name);
    return driver->load(form_of(code, driver->form).start, code->needs, module);
}

static struct Loaded *load_kernel(struct Driver *driver, struct hl_kernel *kernel) {
    struct Loaded *found = entry_of(driver, &kernel->state);
    if (found && found->handle) return found;
    struct Loaded *module = entry_of(driver, &kernel->code->state);
    if (!found || !module) return complain("there is no memory to load a kernel"), NULL;
    if (!module->handle && !load_code(driver, kernel->code, &module->handle)) return NULL;
    return driver->find(driver, module->handle, kernel->name, found) ? found : NULL;
}

// Loads compiled functions, calls them on arguments from standard input, and writes back what happened.
// Every number is 64 bits, little-endian; foreign.rs is the other end.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "abi.h"

typedef int32_t Entry(const struct hl_runtime *, const void *const *arguments);

enum { MARGIN = 256, CANARY = 0xc5 };
static int64_t poison, fail_at, allocations, live_blocks, overruns, reported;
static FILE *message;

static void *allocate(const struct hl_runtime *runtime, size_t bytes) {
    void *whole;
    if (allocations++ == fail_at || posix_memalign(&whole, 64, bytes + 2 * MARGIN)) return NULL;
    live_blocks++;
    memset(whole, CANARY, bytes + 2 * MARGIN);
    return memset((char *)whole + MARGIN, poison, bytes);
}

static void release(const struct hl_runtime *runtime, void *memory, size_t bytes) {
    unsigned char *whole = (unsigned char *)memory - MARGIN;
    if (!memory) return;
    for (size_t i = 0; i < MARGIN; i++) {
        overruns += whole[i] != CANARY || whole[MARGIN + bytes + i] != CANARY;
    }
    live_blocks--;
    free(whole);
}

// Backwards, so that a loop which needs its order shows it.
static int32_t parallel_for(const struct hl_runtime *runtime, hl_task *task, const void *closure,
                            int64_t min, int64_t extent) {
    int32_t code = 0;
    while (extent-- > 0 && code == 0) code = task(runtime, closure, min + extent);
    return code;
}

static int64_t thread_count(const struct hl_runtime *runtime) { return 3; }

static void report(const struct hl_runtime *runtime, int32_t code, const struct hl_part *parts, size_t count) {
    reported = code;
    for (const struct hl_part *part = parts; part < parts + count; part++) {
        if (part->kind == HL_PART_KIND_TEXT) fwrite(part->text, 1, part->bits, message);
        else fprintf(message, "%lld", (long long)part->bits);
    }
}

static int32_t recall(const struct hl_runtime *runtime, const struct hl_bytes *runs, size_t keys, size_t results) { return 0; }

static void remember(const struct hl_runtime *runtime, const struct hl_bytes *runs, size_t keys, size_t results) {}

// One for each argument. The length is -1 until a list is delivered to it.
static struct List { int64_t length; void *items; } *lists;

static int32_t deliver(const struct hl_runtime *runtime, size_t argument, const void *items, size_t bytes) {
    lists[argument] = (struct List){bytes, malloc(bytes + 1)};
    if (bytes) memcpy(lists[argument].items, items, bytes);
    return 0;
}

static int32_t copy(const struct hl_runtime *runtime, void *to, const void *from, size_t scalar_bytes,
                    const struct hl_copy_side *sides, size_t count) {
    if (count == 0) memcpy(to, from, scalar_bytes);
    for (int64_t step = 0; count > 0 && step < sides->extent; step++) {
        int64_t bytes = step * (int64_t)scalar_bytes;
        copy(runtime, (char *)to + bytes * sides->to_stride, (const char *)from + bytes * sides->from_stride,
             scalar_bytes, sides + 1, count - 1);
    }
    return 0;
}

static int32_t reorient(const struct hl_runtime *runtime, const void *const *arguments,
                        const struct hl_subject *subjects, size_t count, size_t dimensions) {
    return HL_DECLINES;
}

static int32_t divide(const struct hl_runtime *runtime, const void *const *arguments,
                      const struct hl_subject *subjects, size_t count, size_t dimensions, const int64_t *least) {
    return HL_DECLINES;
}

static void receive(void *to, size_t bytes) {
    if (fread(to, 1, bytes, stdin) != bytes) exit(2);
}

static int64_t number(void) {
    int64_t value;
    receive(&value, sizeof value);
    return value;
}

struct Mapping { char *start; size_t length; };

// Memory that touches an unreadable page at one end, and at both if it is whole pages.
static char *guarded(size_t bytes, int at_end, struct Mapping *mapping) {
    size_t page = sysconf(_SC_PAGESIZE), room = (bytes + page - 1) / page * page;
    char *whole = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (whole == MAP_FAILED || (room && mprotect(whole + page, room, PROT_READ | PROT_WRITE))) {
        exit(3);
    }
    *mapping = (struct Mapping){whole, room + 2 * page};
    return whole + page + (at_end ? room - bytes : 0);
}

// The function of the library that the request names, which stays loaded until another is named.
static Entry *load(void) {
    static char loaded[4096];
    static void *library;
    char path[sizeof loaded] = {0};
    receive(path, number() % sizeof path);
    if (strcmp(path, loaded) != 0) {
        if (library) dlclose(library);
        library = dlopen(strcpy(loaded, path), RTLD_NOW);
    }
    if (!library) fputs(dlerror(), stderr), exit(5);
    return (Entry *)dlsym(library, "entry");
}

static void serve(void) {
    Entry *entry = load();
    char *text;
    size_t length;
    message = open_memstream(&text, &length);
    allocations = live_blocks = overruns = reported = 0;
    poison = number();
    fail_at = number();
    int64_t at_end = number(), count = number();
    const void *arguments[count + 1];
    struct hl_buffer buffers[count + 1];
    char *memory[count + 1];
    size_t lengths[count + 1];
    struct Mapping mappings[count + 1];
    struct List delivered[count + 1];
    lists = delivered;
    for (int i = 0; i < count; i++) {
        lists[i] = (struct List){-1, NULL};
        int64_t is_buffer = number(), origin = number(), component_stride = number(), dims_bytes = number();
        struct hl_dimension *dims = malloc(dims_bytes);
        receive(dims, dims_bytes);
        lengths[i] = number();
        memory[i] = guarded(lengths[i], at_end, &mappings[i]);
        receive(memory[i], lengths[i]);
        struct hl_dimension *whole = dims + dims_bytes / sizeof *dims / 2;
        buffers[i] = (struct hl_buffer){memory[i] + origin, dims, NULL, whole, component_stride, 0};
        arguments[i] = is_buffer ? (void *)&buffers[i] : buffers[i].host;
    }
    struct hl_runtime runtime = {allocate, release, parallel_for, thread_count, report, recall, remember,
                                 .deliver = deliver, .copy = copy, .reorient = reorient, .divide = divide};
    int64_t code = entry(&runtime, arguments);
    // A code that changes on its way through the table shows a fault in the calling convention.
    if (reported != 0 && reported != code) exit(4);
    fclose(message);
    int64_t results[] = {code, allocations, live_blocks, overruns, length};
    fwrite(results, sizeof results, 1, stdout);
    fwrite(text, 1, length, stdout);
    free(text);
    for (int i = 0; i < count; i++) {
        fwrite(memory[i], 1, lengths[i], stdout);
        fwrite(&lists[i].length, sizeof(int64_t), 1, stdout);
        if (lists[i].length > 0) fwrite(lists[i].items, 1, lists[i].length, stdout);
        free(lists[i].items);
        munmap(mappings[i].start, mappings[i].length);
        free((void *)buffers[i].dims);
    }
}

int main(void) {
    for (putchar(0); fflush(stdout) == 0;) serve();
    return 2;
}

/* Stands in for CUDA's driver. It runs no kernel, but prints each launch's arguments as the
 * kernel's PTX declares them. */

#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The program sets the name of a function that is to fail, and reads the counts. */
const char *driver_fails = "";
int driver_blocks, driver_contexts;

static struct {
    uint8_t *start;
    size_t bytes;
} blocks[16];

#define MAY_FAIL                                                                                   \
    if (strcmp(driver_fails, __func__) == 0) return 999
#define IN_CONTEXT                                                                                 \
    MAY_FAIL;                                                                                      \
    assert(driver_contexts == 1)

/* The number of the block that holds these bytes, or -1. */
static int block_of(uintptr_t start, size_t bytes) {
    for (int i = 0; i < 16; i++) {
        uintptr_t offset = start - (uintptr_t)blocks[i].start;
        if (blocks[i].start && offset < blocks[i].bytes && bytes <= blocks[i].bytes - offset)
            return i;
    }
    return -1;
}

int cuInit(unsigned flags) {
    MAY_FAIL;
    return (int)flags;
}
int cuGetErrorString(int status, const char **text) {
    return *text = "as asked", status != 999;
}
int cuDeviceGet(int *device, int index) {
    MAY_FAIL;
    return *device = index;
}
int cuDevicePrimaryCtxRetain(void **context, int device) {
    MAY_FAIL;
    return *context = blocks, device;
}
int cuCtxPushCurrent_v2(void *context) {
    MAY_FAIL;
    return driver_contexts++, context != blocks;
}
int cuCtxPopCurrent_v2(void **context) {
    return driver_contexts--, *context = blocks, 0;
}
int cuStreamSynchronize(void *stream) {
    IN_CONTEXT;
    return stream != NULL;
}
int cuFuncGetAttribute(int *value, int key, void *kernel) {
    IN_CONTEXT;
    return *value = 1024, key || !kernel;
}
int cuFuncSetAttribute(void *kernel, int key, int value) {
    IN_CONTEXT;
    return !kernel || key != 8 || !value;
}

int cuDeviceGetAttribute(int *value, int key, int device) {
    MAY_FAIL;
    *value = key >= 5 && key <= 7 ? 2 : 1024;
    return device;
}

int cuMemAlloc_v2(uintptr_t *memory, size_t bytes) {
    IN_CONTEXT;
    int i = 0;
    while (blocks[i].start) i++;
    blocks[i].start = memset(malloc(bytes), 1 + i, bytes), blocks[i].bytes = bytes;
    *memory = (uintptr_t)blocks[i].start, driver_blocks++;
    return printf("allocate %zu as block %d\n", bytes, i), 0;
}

int cuMemFree_v2(uintptr_t memory) {
    int block = block_of(memory, 0);
    assert(driver_contexts == 1 && block >= 0);
    free((void *)memory);
    return blocks[block].start = NULL, driver_blocks--, 0;
}

int cuMemcpyHtoD_v2(uintptr_t to, const void *from, size_t bytes) {
    IN_CONTEXT;
    assert(block_of(to, bytes) >= 0);
    memcpy((void *)to, from, bytes);
    return printf("upload %zu to block %d\n", bytes, block_of(to, bytes)), 0;
}

int cuMemcpyDtoH_v2(void *to, uintptr_t from, size_t bytes) {
    IN_CONTEXT;
    assert(block_of(from, bytes) >= 0);
    memcpy(to, (void *)from, bytes);
    return printf("download %zu from block %d\n", bytes, block_of(from, bytes)), 0;
}

int cuModuleLoadDataEx(const void **module, const void *text, unsigned count, int *options,
                       void **values) {
    IN_CONTEXT;
    assert(strstr(text, ".target sm_") && count == 2 && options && values);
    return *module = text, puts("load"), 0;
}

/* A kernel is the text of its parameters. */
int cuModuleGetFunction(const char **kernel, const char *module, const char *name) {
    IN_CONTEXT;
    char head[256];
    snprintf(head, sizeof head, ".entry %s(", name);
    return (*kernel = strstr(module, head)) ? 0 : 500;
}

int cuLaunchKernel(const char *kernel, unsigned x, unsigned y, unsigned z, unsigned i, unsigned j,
                   unsigned k, unsigned shared, void *stream, void **arguments, void **extra) {
    IN_CONTEXT;
    printf("launch grid %u %u %u, threads %u %u %u, shared %u:", x, y, z, i, j, k, shared);
    for (const char *at = kernel; (at = strstr(at + 1, ".param .")) && at < strchr(kernel, ')');) {
        uint64_t value = 0;
        memcpy(&value, *arguments++, (size_t)atoi(at + strlen(".param .u")) / 8);
        if (block_of(value, 0) >= 0) {
            printf(" block%d", block_of(value, 0));
        } else {
            printf(" %llu", (unsigned long long)value);
        }
    }
    return puts(""), stream || extra;
}

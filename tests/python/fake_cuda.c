// Stands in for NVIDIA's driver. It runs no kernel, and only records what it is asked to do.
// Its "device memory" is the host's.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CONTEXT ((void *)0xC0)

char calls[1 << 16];

static int record(const char *what, void *stream, uint64_t first, uint64_t second) {
    size_t used = strlen(calls);
    snprintf(calls + used, sizeof calls - used, "%s %ju %ju %ju\n", what, (uintmax_t)(uintptr_t)stream,
             (uintmax_t)first, (uintmax_t)second);
    return 0;
}

int cuLaunchKernel(void *function, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height,
                   unsigned depth, unsigned shared, void *stream, uint64_t **arguments, void **extra) {
    return record("launch", stream, *arguments[0], *arguments[1]);
}
int cuMemcpyHtoDAsync_v2(uint64_t to, void *from, size_t bytes, void *stream) {
    memcpy((void *)to, from, bytes);
    return record("upload", stream, to, bytes);
}
int cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes, void *stream) {
    memcpy(to, (void *)from, bytes);
    return record("download", stream, from, bytes);
}
int cuStreamSynchronize(void *stream) { return record("wait", stream, 0, 0); }

int cuMemAlloc_v2(void **memory, size_t bytes) { return !(*memory = calloc(bytes, 1)); }
int cuMemFree_v2(void *memory) { return free(memory), 0; }
int cuDriverGetVersion(int *version) { return *version = 12000, 0; }
int cuDeviceGetCount(int *count) { return *count = 2, 0; }
int cuDeviceGetName(char *name, int room, int device) { return strcpy(name, "fake"), 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { return *value = 1024, 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = 1 << 30, 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return *context = CONTEXT, 0; }
int cuCtxGetCurrent(void **context) { return *context = CONTEXT, 0; }
int cuStreamGetCtx(void *stream, void **context) { return *context = CONTEXT, 0; }
int cuFuncGetAttribute(int *value, int attribute, void *function) { return *value = 1024, 0; }

#define SUCCEEDS(name) \
    int name(void) { return 0; }
SUCCEEDS(cuInit)
SUCCEEDS(cuGetErrorName)
SUCCEEDS(cuGetErrorString)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuCtxPushCurrent_v2)
SUCCEEDS(cuCtxPopCurrent_v2)
SUCCEEDS(cuCtxGetDevice)
SUCCEEDS(cuCtxSynchronize)
SUCCEEDS(cuStreamCreate)
SUCCEEDS(cuModuleLoadDataEx)
SUCCEEDS(cuModuleUnload)
SUCCEEDS(cuModuleGetFunction)
SUCCEEDS(cuFuncSetAttribute)

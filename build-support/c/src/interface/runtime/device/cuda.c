
/* CUDA, in the device's primary context and on its default stream. */

#define CUDA_FUNCTIONS(F)                                                                          \
    F(cuInit, unsigned)                                                                            \
    F(cuGetErrorString, int, const char **)                                                        \
    F(cuDeviceGet, int *, int)                                                                     \
    F(cuDeviceGetAttribute, int *, int, int)                                                       \
    F(cuDevicePrimaryCtxRetain, void **, int)                                                      \
    F(cuCtxPushCurrent_v2, void *)                                                                 \
    F(cuCtxPopCurrent_v2, void **)                                                                 \
    F(cuStreamSynchronize, void *)                                                                 \
    F(cuMemAlloc_v2, uintptr_t *, size_t)                                                          \
    F(cuMemFree_v2, uintptr_t)                                                                     \
    F(cuMemcpyHtoD_v2, uintptr_t, const void *, size_t)                                            \
    F(cuMemcpyDtoH_v2, void *, uintptr_t, size_t)                                                  \
    F(cuModuleLoadDataEx, void **, const void *, unsigned, int *, void **)                         \
    F(cuModuleGetFunction, void **, void *, const char *)                                          \
    F(cuFuncGetAttribute, int *, int, void *)                                                      \
    F(cuFuncSetAttribute, void *, int, int)                                                        \
    F(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,          \
      unsigned, void *, void **, void **)

#define CUDA_FIELD(name, ...) int (*name)(__VA_ARGS__);
#define CUDA_NAME(name, ...) #name " "

static struct {
    CUDA_FUNCTIONS(CUDA_FIELD)
} cuda;
static void *cuda_context;

enum {
    CU_MAX_BLOCK_DIM_X = 2,
    CU_MAX_GRID_DIM_X = 5,
    CU_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_MAX_SHARED_MEMORY_OPTIN = 97,
    CU_FUNC_MAX_THREADS = 0,
    CU_FUNC_MAX_DYNAMIC_SHARED = 8,
    CU_JIT_ERROR_LOG = 5,
    CU_JIT_ERROR_LOG_BYTES = 6,
    /* A kernel has to ask for more than this. */
    CU_USUAL_SHARED_BYTES = 48 << 10
};

static bool cuda_check(const char *function, int status) {
    const char *meaning = NULL;
    if (status == 0) return true;
    cuda.cuGetErrorString(status, &meaning);
    return complain("%s gave %d (%s)", function, status, meaning ? meaning : "unknown");
}

static bool cuda_pop(bool succeeded) {
    void *popped;
    cuda.cuCtxPopCurrent_v2(&popped);
    return succeeded;
}

#define CUDA(function, ...) cuda_check(#function, cuda.function(__VA_ARGS__))
/* The thread gets its own context back. */
#define IN_CONTEXT(...) (CUDA(cuCtxPushCurrent_v2, cuda_context) && cuda_pop(CUDA(__VA_ARGS__)))

static bool cuda_open(struct Driver *driver, int index) {
#ifdef _WIN32
    static const char *const files[] = {"nvcuda.dll", NULL};
#else
    static const char *const files[] = {"libcuda.so.1", "libcuda.so", NULL};
#endif
    int device, threads, blocks, shared;
    if (!bind(files, CUDA_FUNCTIONS(CUDA_NAME), &cuda) || !CUDA(cuInit, 0) ||
        !CUDA(cuDeviceGet, &device, index) ||
        !CUDA(cuDeviceGetAttribute, &shared, CU_MAX_SHARED_MEMORY_OPTIN, device))
        return false;
    for (int axis = 0; axis < 3; axis++) {
        if (!CUDA(cuDeviceGetAttribute, &threads, CU_MAX_BLOCK_DIM_X + axis, device) ||
            !CUDA(cuDeviceGetAttribute, &blocks, CU_MAX_GRID_DIM_X + axis, device))
            return false;
        driver->most_threads[axis] = threads, driver->most_blocks[axis] = blocks;
    }
    driver->shared_bytes = shared > CU_USUAL_SHARED_BYTES ? shared : CU_USUAL_SHARED_BYTES;
    driver->abilities = SIZE_MAX;
    return CUDA(cuDeviceGetAttribute, &driver->version[0], CU_COMPUTE_CAPABILITY_MAJOR, device) &&
           CUDA(cuDeviceGetAttribute, &driver->version[1], CU_COMPUTE_CAPABILITY_MAJOR + 1,
                device) &&
           CUDA(cuDevicePrimaryCtxRetain, &cuda_context, device);
}

static bool cuda_allocate(size_t bytes, uint64_t *memory) {
    uintptr_t address;
    return IN_CONTEXT(cuMemAlloc_v2, &address, bytes) && (*memory = address, true);
}

static bool cuda_sync(void) {
    return IN_CONTEXT(cuStreamSynchronize, NULL);
}

/* It keeps `trouble`, since it also cleans up after a failure. */
static void cuda_free(uint64_t memory) {
    if (cuda.cuCtxPushCurrent_v2(cuda_context) != 0) return;
    cuda.cuStreamSynchronize(NULL);
    cuda_pop(cuda.cuMemFree_v2((uintptr_t)memory));
}

static bool cuda_upload(struct Place to, const void *from, size_t bytes) {
    return IN_CONTEXT(cuMemcpyHtoD_v2, (uintptr_t)(to.memory + to.offset), from, bytes);
}

static bool cuda_download(void *to, struct Place from, size_t bytes) {
    return IN_CONTEXT(cuMemcpyDtoH_v2, to, (uintptr_t)(from.memory + from.offset), bytes);
}

static bool cuda_load(const char *text, size_t needs, void **module) {
    char log[800] = "";
    int options[] = {CU_JIT_ERROR_LOG, CU_JIT_ERROR_LOG_BYTES};
    void *values[] = {log, (void *)(sizeof log - 1)}, *loaded;
    (void)needs;
    if (IN_CONTEXT(cuModuleLoadDataEx, &loaded, text, 2, options, values))
        return *module = loaded, true;
    return log[0] && complain("the driver refuses the PTX: %s", log);
}

static bool cuda_find(struct Driver *driver, void *module, const char *name,
                      struct Loaded *kernel) {
    void *found;
    int threads;
    if (!IN_CONTEXT(cuModuleGetFunction, &found, module, name) ||
        !IN_CONTEXT(cuFuncGetAttribute, &threads, CU_FUNC_MAX_THREADS, found) ||
        !IN_CONTEXT(cuFuncSetAttribute, found, CU_FUNC_MAX_DYNAMIC_SHARED,
                    (int)driver->shared_bytes))
        return false;
    kernel->handle = found, kernel->most_threads = threads;
    return true;
}

static bool cuda_launch(void *kernel, const struct Piece *piece) {
    const int64_t *grid = piece->shape.grid, *threads = piece->shape.threads;
    return IN_CONTEXT(cuLaunchKernel, kernel, (unsigned)grid[0], (unsigned)grid[1],
                      (unsigned)grid[2], (unsigned)threads[0], (unsigned)threads[1],
                      (unsigned)threads[2], (unsigned)piece->shape.shared_bytes, NULL,
                      (void **)piece->arguments, NULL);
}

static struct Driver cuda_driver = {
    .name = "cuda",
    .form = HL_API_CUDA,
    .has_addresses = true,
    .open = cuda_open,
    .allocate = cuda_allocate,
    .free = cuda_free,
    .upload = cuda_upload,
    .download = cuda_download,
    .load = cuda_load,
    .find = cuda_find,
    .launch = cuda_launch,
    .sync = cuda_sync,
};

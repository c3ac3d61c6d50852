
/* OpenCL 1.2. */

#define OPENCL_FUNCTIONS(F)                                                                        \
    F(int, clGetPlatformIDs, unsigned, void **, unsigned *)                                        \
    F(int, clGetDeviceIDs, void *, uint64_t, unsigned, void **, unsigned *)                        \
    F(int, clGetDeviceInfo, void *, unsigned, size_t, void *, size_t *)                            \
    F(void *, clCreateContext, const intptr_t *, unsigned, void **, void *, void *, int *)         \
    F(void *, clCreateCommandQueue, void *, void *, uint64_t, int *)                               \
    F(void *, clCreateBuffer, void *, uint64_t, size_t, void *, int *)                             \
    F(int, clReleaseMemObject, void *)                                                             \
    F(int, clEnqueueWriteBuffer, void *, void *, unsigned, size_t, size_t, const void *, unsigned, \
      void *, void *)                                                                              \
    F(int, clEnqueueReadBuffer, void *, void *, unsigned, size_t, size_t, void *, unsigned,        \
      void *, void *)                                                                              \
    F(void *, clCreateProgramWithSource, void *, unsigned, const char **, const size_t *, int *)   \
    F(int, clBuildProgram, void *, unsigned, void **, const char *, void *, void *)                \
    F(int, clGetProgramBuildInfo, void *, void *, unsigned, size_t, void *, size_t *)              \
    F(int, clReleaseProgram, void *)                                                               \
    F(void *, clCreateKernel, void *, const char *, int *)                                         \
    F(int, clGetKernelWorkGroupInfo, void *, void *, unsigned, size_t, void *, size_t *)           \
    F(int, clSetKernelArg, void *, unsigned, size_t, const void *)                                 \
    F(int, clEnqueueNDRangeKernel, void *, void *, unsigned, const size_t *, const size_t *,       \
      const size_t *, unsigned, void *, void *)                                                    \
    F(int, clFlush, void *)                                                                        \
    F(int, clFinish, void *)

#define OPENCL_FIELD(result, name, ...) result (*name)(__VA_ARGS__);
#define OPENCL_NAME(result, name, ...) #name " "

static struct {
    OPENCL_FUNCTIONS(OPENCL_FIELD)
} opencl;
static void *opencl_device, *opencl_context, *opencl_queue;
static uint64_t opencl_floats;
static int opencl_status;

enum {
    CL_TYPE_GPU = 4,
    /* Processors and accelerators. */
    CL_TYPE_OTHER = 2 | 8,
    CL_MAX_WORK_ITEM_SIZES = 0x1005,
    CL_SINGLE_FP_CONFIG = 0x101b,
    CL_LOCAL_MEM_SIZE = 0x1023,
    CL_EXTENSIONS = 0x1030,
    CL_FP_DENORM = 1,
    CL_FP_CORRECTLY_ROUNDED = 1 << 7,
    CL_MEM_READ_WRITE = 1,
    CL_BUILD_LOG = 0x1183,
    CL_KERNEL_WORK_GROUP_SIZE = 0x11b0,
    CL_TEXT_BYTES = 1 << 16
};

static bool opencl_check(const char *function, int status) {
    return status == 0 || complain("%s gave %d", function, status);
}

#define OPENCL(function, ...) opencl_check(#function, opencl.function(__VA_ARGS__))
#define CREATE(made, function, ...)                                                                \
    (made = opencl.function(__VA_ARGS__, &opencl_status), opencl_check(#function, opencl_status))
#define ASK(key, answer) OPENCL(clGetDeviceInfo, opencl_device, key, sizeof answer, &answer, NULL)

/* Counts through every platform's GPUs, and then through its other devices. */
static bool opencl_choose(unsigned index) {
    void *platforms[16], *devices[64];
    unsigned platform_count, count, left = index;
    if (!OPENCL(clGetPlatformIDs, 16, platforms, &platform_count)) return false;
    for (int kind = 0; kind < 2; kind++) {
        for (unsigned i = 0; i < platform_count && i < 16; i++) {
            uint64_t type = kind == 0 ? CL_TYPE_GPU : CL_TYPE_OTHER;
            if (opencl.clGetDeviceIDs(platforms[i], type, 64, devices, &count) != 0) continue;
            if (left < count && left < 64) return opencl_device = devices[left], true;
            left -= count;
        }
    }
    return complain("there is no device opencl:%u", index);
}

static bool opencl_open(struct Driver *driver, int index) {
#ifdef _WIN32
    static const char *const files[] = {"OpenCL.dll", NULL};
#else
    static const char *const files[] = {"libOpenCL.so.1", "libOpenCL.so",
                                        "/System/Library/Frameworks/OpenCL.framework/OpenCL", NULL};
#endif
    static char extensions[CL_TEXT_BYTES];
    size_t threads[8];
    uint64_t shared;
    if (!bind(files, OPENCL_FUNCTIONS(OPENCL_NAME), &opencl) || !opencl_choose((unsigned)index) ||
        !ASK(CL_MAX_WORK_ITEM_SIZES, threads) || !ASK(CL_LOCAL_MEM_SIZE, shared) ||
        !ASK(CL_SINGLE_FP_CONFIG, opencl_floats) || !ASK(CL_EXTENSIONS, extensions))
        return false;
    /* OpenCL states no limit, but drivers have CUDA's, or count an axis's threads in 32 bits. */
    for (int axis = 0; axis < 3; axis++) {
        driver->most_threads[axis] = (int64_t)threads[axis];
        driver->most_blocks[axis] = axis == 0 ? 1 << 21 : 65535;
    }
    driver->shared_bytes = (int64_t)shared;
    driver->abilities =
        (strstr(extensions, "cl_khr_fp64") ? HL_NEED_F64 : 0) |
        (opencl_floats & CL_FP_CORRECTLY_ROUNDED ? HL_NEED_EXACT_DIVISION : 0) |
        (opencl_floats & CL_FP_DENORM ? HL_NEED_DENORMALS : 0) |
        (strstr(extensions, "cl_khr_int64_base_atomics") ? HL_NEED_WIDE_ATOMICS : 0);
    return CREATE(opencl_context, clCreateContext, NULL, 1, &opencl_device, NULL, NULL) &&
           CREATE(opencl_queue, clCreateCommandQueue, opencl_context, opencl_device, 0);
}

static bool opencl_allocate(size_t bytes, uint64_t *memory) {
    void *made;
    return CREATE(made, clCreateBuffer, opencl_context, CL_MEM_READ_WRITE, bytes, NULL) &&
           (*memory = (uintptr_t)made, true);
}

static void opencl_free(uint64_t memory) {
    opencl.clReleaseMemObject((void *)(uintptr_t)memory);
}

static bool opencl_upload(struct Place to, const void *from, size_t bytes) {
    return OPENCL(clEnqueueWriteBuffer, opencl_queue, (void *)(uintptr_t)to.memory, true,
                  (size_t)to.offset, bytes, from, 0, NULL, NULL);
}

static bool opencl_download(void *to, struct Place from, size_t bytes) {
    return OPENCL(clEnqueueReadBuffer, opencl_queue, (void *)(uintptr_t)from.memory, true,
                  (size_t)from.offset, bytes, to, 0, NULL, NULL);
}

static bool opencl_sync(void) {
    return OPENCL(clFinish, opencl_queue);
}

/* A driver's threads may be compiling a queued kernel, and crash if the exit destroys the compiler
 * under them. Handlers run in reverse, so one that is added after a build runs before that. */
static void opencl_finish(void) {
    opencl.clFinish(opencl_queue);
}

static bool opencl_load(const char *text, size_t needs, void **module) {
    static char log[CL_TEXT_BYTES];
    static bool finishes_at_exit;
    const char *options =
        needs & HL_NEED_EXACT_DIVISION ? "-cl-fp32-correctly-rounded-divide-sqrt" : "";
    void *program;
    if (!CREATE(program, clCreateProgramWithSource, opencl_context, 1, &text, NULL)) return false;
    int status = opencl.clBuildProgram(program, 1, &opencl_device, options, NULL, NULL);
    if (status != 0) {
        log[0] = 0;
        opencl.clGetProgramBuildInfo(program, opencl_device, CL_BUILD_LOG, sizeof log, log, NULL);
        opencl.clReleaseProgram(program);
        return complain("clBuildProgram gave %d: %s", status, log);
    }
    if (!finishes_at_exit) finishes_at_exit = atexit(opencl_finish) == 0;
    return *module = program, true;
}

static bool opencl_find(struct Driver *driver, void *module, const char *name,
                        struct Loaded *kernel) {
    void *found;
    size_t threads;
    (void)driver;
    if (!CREATE(found, clCreateKernel, module, name) ||
        !OPENCL(clGetKernelWorkGroupInfo, found, opencl_device, CL_KERNEL_WORK_GROUP_SIZE,
                sizeof threads, &threads, NULL))
        return false;
    kernel->handle = found, kernel->most_threads = (int64_t)threads;
    return true;
}

static bool opencl_launch(void *kernel, const struct Piece *piece) {
    const struct hl_shape *shape = &piece->shape;
    size_t all[3], block[3];
    for (int axis = 0; axis < 3; axis++) {
        block[axis] = (size_t)shape->threads[axis];
        all[axis] = block[axis] * (size_t)shape->grid[axis];
    }
    for (unsigned i = 0; i < piece->count; i++) {
        if (!OPENCL(clSetKernelArg, kernel, i, piece->sizes[i], piece->arguments[i])) return false;
    }
    /* OpenCL refuses shared memory of no size. */
    size_t shared = shape->shared_bytes < 16 ? 16 : (size_t)shape->shared_bytes;
    return OPENCL(clSetKernelArg, kernel, (unsigned)piece->count, shared, NULL) &&
           OPENCL(clEnqueueNDRangeKernel, opencl_queue, kernel, 3, NULL, all, block, 0, NULL,
                  NULL) &&
           OPENCL(clFlush, opencl_queue);
}

static struct Driver opencl_driver = {
    .name = "opencl",
    .form = HL_API_OPEN_CL,
    .open = opencl_open,
    .allocate = opencl_allocate,
    .free = opencl_free,
    .upload = opencl_upload,
    .download = opencl_download,
    .load = opencl_load,
    .find = opencl_find,
    .launch = opencl_launch,
    .sync = opencl_sync,
};

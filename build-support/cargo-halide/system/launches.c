/* Calls a pipeline with kernels through `driver.c`: first with each of the driver's functions
 * failing, and then twice as it should go. */

#include "halide_rt.h"
#include "smooth.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern const char *driver_fails;
extern int driver_blocks, driver_contexts;

static uint16_t given[21 * 7], found[20 * 6];
static halide_dimension_t wider[] = {{-3, 21, 1, 0}, {5, 7, 21, 0}},
                          dims[] = {{-3, 20, 1, 0}, {5, 6, 20, 0}};
static halide_buffer_t input = {0,     NULL, (uint8_t *)given, 0, {halide_type_uint, 16, 1}, 2,
                                wider, NULL};
static halide_buffer_t output = {0,    NULL, (uint8_t *)found, 0, {halide_type_uint, 16, 1}, 2,
                                 dims, NULL};
static int errors;

static void expect_the_failure(void *user_context, const char *message) {
    assert(!user_context && strstr(message, driver_fails) &&
           strstr(message, "gave 999 (as asked)"));
    errors++;
}

static int call(void) {
    int status = smooth(&input, 200, &output);
    if (status == 0) status = halide_device_sync(NULL, &output);
    return status != 0 ? status : halide_copy_to_host(NULL, &output);
}

static void free_everything(void) {
    assert(halide_device_free(NULL, &input) == 0 && halide_device_free(NULL, &output) == 0);
    halide_device_release(NULL, halide_cuda_device_interface());
    assert(driver_blocks == 0 && driver_contexts == 0);
}

int main(void) {
    const struct {
        const char *name;
        int code;
    } failures[] = {
        {"cuInit", -29},
        {"cuDeviceGet", -29},
        {"cuDeviceGetAttribute", -29},
        {"cuDevicePrimaryCtxRetain", -29},
        {"cuCtxPushCurrent_v2", -23},
        {"cuModuleLoadDataEx", -23},
        {"cuModuleGetFunction", -23},
        {"cuFuncGetAttribute", -23},
        {"cuFuncSetAttribute", -23},
        {"cuMemAlloc_v2", -16},
        {"cuMemcpyHtoD_v2", -15},
        {"cuLaunchKernel", -23},
        {"cuStreamSynchronize", -17},
        {"cuMemcpyDtoH_v2", -14},
    };
    for (size_t i = 0; i < sizeof failures / sizeof *failures; i++) {
        int status;
        if (fork() == 0) {
            assert(freopen("/dev/null", "w", stdout));
            halide_set_error_handler(expect_the_failure);
            driver_fails = failures[i].name;
            assert(call() == failures[i].code && errors == 1);
            driver_fails = "";
            assert(call() == 0);
            free_everything();
            exit(0);
        }
        assert(wait(&status) > 0 && status == 0);
    }

    assert(call() == 0 && output.flags == 0);
    assert(found[119] == *(uint16_t *)halide_cuda_get_device_ptr(NULL, &output) && found[119] != 0);
    puts("again");
    assert(smooth(&input, 200, &output) == 0 && output.flags == halide_buffer_flag_device_dirty);
    free_everything();
}

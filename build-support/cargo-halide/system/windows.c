/* Exits with 0 if a parallel loop has its threads, and prints why CUDA cannot be used. */

#include "halide_rt.h"

#include <stdatomic.h>
#include <stdio.h>
#include <windows.h>

enum { THREADS = 3, PATIENCE_MILLISECONDS = 20000 };

static atomic_int arrived;

/* Succeeds only if all the tasks are running at once. */
static int meet(void *user_context, int task, uint8_t *closure) {
    arrived++;
    for (int waited = 0; arrived < THREADS && waited < PATIENCE_MILLISECONDS; waited++) Sleep(1);
    return arrived < THREADS;
}

static void print(void *user_context, const char *message) {
    puts(message);
}

int main(void) {
    halide_set_num_threads(THREADS);
    for (int round = 0; round < 4; round++) {
        arrived = 0;
        if (halide_do_par_for(NULL, meet, 0, THREADS, NULL) != 0) return 1;
        if (round % 2 == 1) halide_shutdown_thread_pool();
    }

    halide_set_error_handler(print);
    halide_dimension_t row = {0, 8, 1, 0};
    halide_buffer_t buffer = {.type = {halide_type_uint, 8, 1}, .dimensions = 1, .dim = &row};
    return halide_device_malloc(NULL, &buffer, halide_cuda_device_interface()) == 0;
}

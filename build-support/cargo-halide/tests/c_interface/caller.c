#include "blur.h"
#include "halide_rt.h"
#include "tint.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                           \
    if (!(condition)) {                                                                            \
        printf("line %d: %s; last error: %s\n", __LINE__, #condition, last_error);                 \
        exit(1);                                                                                   \
    }

enum { WIDTH = 37, HEIGHT = 21, PITCH = 100, UNTOUCHED = 0xabcd };

static char last_error[1024];
static int context, errors;

static void keep_error(void *user_context, const char *message) {
    CHECK(user_context == &context || user_context == NULL);
    snprintf(last_error, sizeof last_error, "%s", message);
    errors++;
}

/* An input and an output, side by side in the rows of one image. */
struct Images {
    uint16_t pixels[HEIGHT + 2][PITCH];
    halide_dimension_t input_dims[2], output_dims[2];
    halide_buffer_t input, output;
};

static uint16_t source(int x, int y) {
    return (uint16_t)(x * x * 31 + y * 977);
}

static void prepare(struct Images *images) {
    *images = (struct Images){
        .input_dims = {{-1, WIDTH + 2, 1, 0}, {5, HEIGHT + 2, PITCH, 0}},
        .output_dims = {{0, WIDTH, 1, 0}, {5, HEIGHT, PITCH, 0}},
        .input = {0,
                  NULL,
                  (uint8_t *)images->pixels,
                  0,
                  {halide_type_uint, 16, 1},
                  2,
                  images->input_dims,
                  NULL},
        .output = {0,
                   NULL,
                   (uint8_t *)&images->pixels[0][50],
                   0,
                   {halide_type_uint, 16, 0},
                   2,
                   images->output_dims,
                   NULL},
    };
    for (int y = 0; y < HEIGHT + 2; y++) {
        for (int x = 0; x < PITCH; x++)
            images->pixels[y][x] = x < 50 ? source(x - 1, y + 5) : UNTOUCHED;
    }
}

static void check_output(const struct Images *images, int gain, bool is_written) {
    for (int y = 5; y < HEIGHT + 7; y++) {
        for (int x = 0; x < 50; x++) {
            int sum =
                source(x - 1, y) + source(x + 1, y) + source(x - 1, y + 2) + source(x + 1, y + 2);
            bool is_inside = is_written && x < WIDTH && y < HEIGHT + 5;
            CHECK(images->pixels[y - 5][50 + x] ==
                  (is_inside ? (uint16_t)(sum * gain) : UNTOUCHED));
        }
    }
}

static void *call_often(void *unused) {
    struct Images images;
    for (int round = 0; round < 50; round++) {
        prepare(&images);
        CHECK(blur(&context, &images.input, 3, &images.output) == 0);
        check_output(&images, 3, true);
    }
    return unused;
}

static void calls_from_many_threads(void) {
    CHECK(halide_get_num_threads() == 3);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) CHECK(pthread_create(&threads[i], NULL, call_often, NULL) == 0);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    halide_shutdown_thread_pool();
    CHECK(halide_set_num_threads(8) == 3);
    call_often(NULL);
    CHECK(halide_set_num_threads(0) == 8 && halide_get_num_threads() == 3);
}

#define REFUSED(change, code, words)                                                               \
    {                                                                                              \
        struct Images images;                                                                      \
        halide_buffer_t *input = &images.input, *output = &images.output;                          \
        int8_t gain = 1;                                                                           \
        prepare(&images);                                                                          \
        change, errors = 0;                                                                        \
        CHECK(blur(&context, input, gain, output) == code && errors == 1);                         \
        CHECK(strncmp(last_error, "blur: ", 6) == 0);                                              \
        CHECK(strstr(last_error, words));                                                          \
        check_output(&images, 1, false);                                                           \
    }

static void bad_arguments(void) {
    REFUSED(input = NULL, -12, "`input`");
    REFUSED(output->dim = NULL, -12, "`output`");
    REFUSED(input->type.code = halide_type_int, -3, "must hold uint16, but holds int16");
    REFUSED(input->type.lanes = 4, -3, "vectors");
    REFUSED(output->dimensions = 1, -43, "must have 2 dimensions, but has 1");
    REFUSED(input->dim[1].extent = -1, -28, "extent -1 in dimension 1");
    REFUSED(output->dim[0].min = INT32_MAX - 3, -6, "overflows");
    REFUSED(input->dim[0].extent--, -4, "`input`");
    REFUSED(input->host++, -24, "aligned");
    REFUSED((input->host = NULL, input->device = 1), -34, "no memory on the host");
    REFUSED(input->flags = halide_buffer_flag_device_dirty, -44, "device");
    REFUSED(input->dim[0] = input->dim[1] = ((halide_dimension_t){-1, INT32_MAX, INT32_MAX, 0}), -5,
            "spans");
    REFUSED(output->host -= 2 * 12, -100, "`output` overlaps `input`");
    REFUSED(output->host += 2 * 14, -100, "`output` overlaps `input`");
    REFUSED(output->dim[1].stride = WIDTH - 1, -100, "in one place");
    REFUSED(output->dim[0].stride = 0, -100, "in one place");
    REFUSED(gain = -3, -9, "`gain` must be in -2..=9, but is -3");
    REFUSED(gain = 10, -10, "but is 10");
    REFUSED(gain = 7, -27, "7 is \"unlucky\"?\?/ ✓ 0.7");
}

static void bounds_queries(void) {
    halide_dimension_t dims[2] = {{0}}, wanted[2] = {{3, 10, 0, 0}, {-4, 6, 0, 0}};
    halide_buffer_t input = {.dimensions = 2, .dim = dims},
                    output = {.dimensions = 2, .dim = wanted};
    CHECK(blur(&context, &input, 1, &output) == 0);
    CHECK(memcmp(dims, (halide_dimension_t[]){{2, 12, 1, 0}, {-4, 8, 12, 0}}, sizeof dims) == 0);
    CHECK(memcmp(wanted, (halide_dimension_t[]){{3, 10, 1, 0}, {-4, 6, 10, 0}}, sizeof dims) == 0);
    CHECK(input.type.code == halide_type_uint && input.type.bits == 16);

    struct Images images;
    prepare(&images);
    CHECK(blur(&context, &input, 1, &images.output) == 0 && dims[0].extent == WIDTH + 2);
    CHECK(images.output_dims[1].stride == PITCH);
    check_output(&images, 1, false);
}

static void argv_and_metadata(void) {
    struct Images images;
    prepare(&images);
    void *user_context = &context;
    int8_t gain = -2;
    CHECK(blur_argv((void *[]){&user_context, &images.input, &gain, &images.output}) == 0);
    check_output(&images, -2, true);

    const struct halide_filter_metadata_t *about = blur_metadata();
    CHECK(about->version == 1 && about->num_arguments == 4 && strcmp(about->name, "blur") == 0);
    const struct halide_filter_argument_t *all = about->arguments;
    CHECK(strcmp(all[0].name, "__user_context") == 0 && all[0].type.code == halide_type_handle);
    CHECK(all[1].kind == halide_argument_kind_input_buffer && all[1].dimensions == 2);
    CHECK(all[2].scalar_def->u.i8 == 1 && all[2].scalar_min->u.i8 == -2 &&
          all[2].scalar_max->u.i8 == 9);
    CHECK(all[3].kind == halide_argument_kind_output_buffer && !all[3].scalar_def);

    all = tint_metadata()->arguments;
    CHECK(tint_metadata()->num_arguments == 5 && strcmp(all[0].name, "größe") == 0 &&
          all[0].dimensions == 2);
    CHECK(strcmp(all[3].name, "int_2") == 0 && all[3].scalar_max->u.f32 == 2.0f &&
          all[4].type.bits == 1);
}

static void old_buffers(void) {
    struct Images images;
    prepare(&images);
    buffer_t input = {0};
    buffer_t output = {.host = images.output.host,
                       .extent = {WIDTH, HEIGHT},
                       .stride = {1, PITCH},
                       .min = {0, 5},
                       .elem_size = 2};
    CHECK(blur_old_buffer_t(&context, &input, 1, &output) == 0);
    CHECK(input.min[0] == -1 && input.extent[1] == HEIGHT + 2 && input.stride[1] == WIDTH + 2 &&
          input.elem_size == 2);
    input.host = images.input.host, input.stride[1] = PITCH, input.elem_size = 4;
    CHECK(blur_old_buffer_t(&context, &input, 1, &output) == halide_error_code_bad_type);
    CHECK(blur_old_buffer_t(&context, NULL, 1, &output) ==
          halide_error_code_buffer_argument_is_null);
    input.elem_size = 2;
    CHECK(blur_old_buffer_t(&context, &input, 5, &output) == 0);
    check_output(&images, 5, true);
}

static void arrays_in_place_and_the_cache(void) {
    for (int round = 0; round < 8; round++) {
        uint8_t pixels[2][3] = {{10, 20, 30}, {200, 100, 0}};
        halide_dimension_t dims[2] = {{0, 2, -3, 0}, {0, 3, 1, 0}};
        halide_buffer_t image = {
            .host = pixels[1], .type = {halide_type_uint, 8, 1}, .dimensions = 2, .dim = dims};
        if (round == 4) halide_memoization_cache_set_size(1000);
        CHECK(tint(&image, 2.0f, round % 2 ? 0.5f : 1.0f, 0.0f, true) == 0);
        CHECK(pixels[0][0] == 235 && pixels[1][0] == 0 && pixels[1][1] == (round % 2 ? 205 : 155) &&
              pixels[0][2] == 255);
        CHECK(tint(&image, 1.0f, 1.0f, 2.5f, false) == halide_error_code_param_too_large);
        dims[1].extent = 2;
        CHECK(tint(&image, 1.0f, 1.0f, 1.0f, false) == halide_error_code_constraint_violated);
    }
    halide_memoization_cache_cleanup();
}

static atomic_int allocations, live, failing, loops, tasks;

/* Its blocks are aligned to 8 bytes only. */
static void *own_malloc(void *user_context, size_t bytes) {
    CHECK(user_context == &context);
    if (allocations++ == failing) return NULL;
    live++;
    return (char *)halide_default_malloc(user_context, bytes + 8) + 8;
}

static void own_free(void *user_context, void *memory) {
    live--;
    halide_default_free(user_context, (char *)memory - 8);
}

static int backwards(void *user_context, halide_task_t task, int min, int extent,
                     uint8_t *closure) {
    int status = 0;
    loops++;
    while (extent > 0 && status == 0)
        status = halide_do_task(user_context, task, min + --extent, closure);
    return status;
}

static int counted(void *user_context, halide_task_t task, int index, uint8_t *closure) {
    tasks++;
    return halide_default_do_task(user_context, task, index, closure);
}

static void handlers(void) {
    struct Images images;
    halide_set_custom_malloc(own_malloc);
    halide_set_custom_free(own_free);
    halide_set_custom_do_task(counted);
    int status;
    do {
        prepare(&images);
        allocations = errors = 0;
        status = blur(&context, &images.input, 1, &images.output);
        CHECK(live == 0 && errors == (status != 0) &&
              (status == 0 || status == halide_error_code_out_of_memory));
    } while (status != 0 && ++failing);
    CHECK(failing > 0 && tasks > 0);
    check_output(&images, 1, true);

    CHECK(halide_set_custom_do_par_for(backwards) == halide_default_do_par_for);
    failing = -1;
    call_often(NULL);
    CHECK(loops > 0);
}

int main(void) {
    CHECK(sizeof(void *) != 8 || (sizeof(halide_buffer_t) == 56 && sizeof(buffer_t) == 72));
    CHECK(halide_set_error_handler(keep_error) == halide_default_error);
    calls_from_many_threads();
    bad_arguments();
    bounds_queries();
    argv_and_metadata();
    old_buffers();
    arrays_in_place_and_the_cache();
    handlers();
    puts("done");
}

/* Calls a pipeline that returns a list and a value. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "halide_rt.h"
#include "spots.h"

static bool is_starved;
static void *allocate(void *context, size_t bytes) {
    /* Scratch memory asks for more than this, to align it. */
    return is_starved && bytes == 4 * sizeof(int32_t[2]) ? NULL
                                                         : halide_default_malloc(context, bytes);
}

static void ignore(void *context, const char *message) {
    (void)context, (void)message;
}

int main(void) {
    halide_set_custom_malloc(allocate);
    halide_set_error_handler(ignore);
    uint8_t pixels[2][3] = {{9, 0, 7}, {0, 200, 5}};
    halide_dimension_t dims[2] = {{0, 3, 1, 0}, {0, 2, 3, 0}};
    halide_buffer_t input = {
        .host = pixels[0], .type = {halide_type_uint, 8, 1}, .dimensions = 2, .dim = dims};
    uint8_t has_any = 0, greatest = 0;
    halide_buffer_t is_some = {.host = &has_any, .type = {halide_type_uint, 1, 1}};
    halide_buffer_t content = {.host = &greatest, .type = {halide_type_uint, 8, 1}};

    halide_rt_list_t list = {0};
    assert(spots(&input, 255, &list, &is_some, &content) == 0);
    assert(list.length == 0 && !list.items && has_any == 1 && greatest == 200);

    assert(spots(&input, 6, &list, &is_some, &content) == 0);
    int32_t(*points)[2] = list.items;
    assert(list.length == 3 && points[1][0] == 2 && points[1][1] == 0 && points[2][1] == 1);

    /* A shorter list reuses the memory, here through `_argv`. */
    uint8_t above = 100;
    halide_rt_list_t *handle = &list;
    assert(spots_argv((void *[]){&input, &above, &handle, &is_some, &content}) == 0);
    assert(list.length == 1 && list.items == points && points[0][0] == 1 && points[0][1] == 1);
    assert(spots_metadata()->arguments[2].type.code == halide_type_handle);

    is_starved = true;
    assert(spots(&input, 0, &list, &is_some, &content) == halide_error_code_out_of_memory);
    assert(list.length == 1 && list.items == points);
    assert(spots(&input, 0, NULL, &is_some, &content) == halide_error_code_buffer_argument_is_null);
    halide_free(NULL, list.items);

    halide_rt_list_t untouched = {0};
    input.host = NULL;
    assert(spots(&input, 0, &untouched, &is_some, &content) == 0);
    assert(!untouched.items && dims[0].extent == 3);
    puts("done");
}

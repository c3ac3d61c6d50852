/* Calls a pipeline on tiles of a larger image. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "halide_rt.h"
#include "shrink.h"

enum { FROM = 2400, TO = 1600, HEIGHT = 700 };
static uint8_t image[HEIGHT][FROM], whole[HEIGHT][TO], turned[TO][HEIGHT];
static const halide_dimension_t SOURCE[2] = {{0, FROM, 1, 0}, {0, HEIGHT, FROM, 0}};
static const halide_dimension_t TARGET[2] = {{0, TO, 1, 0}, {0, HEIGHT, TO, 0}};

static char message[300];
static void keep(void *context, const char *text) {
    (void)context;
    snprintf(message, sizeof message, "%s", text);
}

static halide_buffer_t bytes(uint8_t *host, halide_dimension_t *dims) {
    return (halide_buffer_t){
        .host = host, .type = {halide_type_uint, 8, 1}, .dimensions = 2, .dim = dims};
}

/* Asks what a tile needs, and passes just that. The output is transposed, so a large one is divided. */
static void check_tile(int x, int y, int width, int height) {
    halide_dimension_t needed[2] = {{0, 0, 0, 0}, {0, 0, 0, 0}};
    halide_dimension_t tile[2] = {{x, width, HEIGHT, 0}, {y, height, 1, 0}};
    halide_buffer_t input = bytes(NULL, needed), output = bytes(&turned[x][y], tile);
    halide_rt_within(&input, SOURCE);
    halide_rt_within(&output, TARGET);
    assert(shrink(&input, &output) == 0);
    assert(needed[0].extent <= width * FROM / TO + 4 && needed[1].extent <= height + 2);

    input.host = malloc((size_t)needed[0].extent * (size_t)needed[1].extent);
    for (int row = 0; row < needed[1].extent; row++) {
        memcpy(input.host + row * needed[1].stride, &image[needed[1].min + row][needed[0].min],
               (size_t)needed[0].extent);
    }
    assert(shrink(&input, &output) == 0);
    for (int j = y; j < y + height; j++) {
        for (int i = x; i < x + width; i++) assert(turned[i][j] == whole[j][i]);
    }

    needed[1].extent--;
    assert(shrink(&input, &output) == halide_error_code_access_out_of_bounds);
    assert(strstr(message, "`input` is too small in dimension 1"));
    free(input.host);
}

int main(void) {
    halide_set_error_handler(keep);
    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < FROM; x++) image[y][x] = (uint8_t)rand();
    }
    halide_dimension_t from[2] = {SOURCE[0], SOURCE[1]}, to[2] = {TARGET[0], TARGET[1]};
    halide_buffer_t input = bytes(image[0], from), output = bytes(whole[0], to);
    /* Without the flag, the padding means nothing. */
    input.padding = output.padding = message;
    assert(shrink(&input, &output) == 0);

    check_tile(0, 0, 20, 10);
    check_tile(700, 300, 33, 7);
    check_tile(TO - 1, HEIGHT - 5, 1, 5);
    check_tile(100, 0, 1400, 650);

    halide_dimension_t bad[2] = {TARGET[0], {1, HEIGHT, 0, 0}};
    halide_rt_within(&output, bad);
    assert(shrink(&input, &output) == halide_error_code_access_out_of_bounds);
    assert(strstr(message, "`out` reaches outside its whole in dimension 1: 0..700 is not within 1..701"));
    bad[1].extent = -1;
    assert(shrink(&input, &output) == halide_error_code_buffer_extents_negative);
    assert(strstr(message, "the whole of `out` has the extent -1"));
    bad[1].min = 2, bad[1].extent = INT32_MAX;
    assert(shrink(&input, &output) == halide_error_code_buffer_extents_too_large);
    output.padding = NULL;
    assert(shrink(&input, &output) == halide_error_code_buffer_argument_is_null);
    halide_rt_within(&output, NULL);
    assert(shrink(&input, &output) == 0);
    puts("done");
}

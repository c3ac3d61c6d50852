/* Calls a pipeline with kernels on a tile in the middle of an image, and on one at its corner. */
#include <assert.h>
#include <stdio.h>

#include "halide_rt.h"
#include "shift.h"

enum { SIDE = 30, TILE = 9 };
static const halide_dimension_t IMAGE[2] = {{0, SIDE, 0, 0}, {0, SIDE, 0, 0}};

static int32_t pixel(int x, int y) {
    return (x < 0 ? 0 : x) + 100 * y;
}

static void check_tile(int corner) {
    int32_t part[TILE * TILE], result[TILE][TILE];
    halide_dimension_t needed[2] = {{0}}, tile[2] = {{corner, TILE, 1, 0}, {corner, TILE, TILE, 0}};
    halide_buffer_t input = {.dimensions = 2, .dim = needed};
    halide_buffer_t output = {
        .host = (uint8_t *)result, .type = {halide_type_int, 32, 1}, .dimensions = 2, .dim = tile};
    halide_rt_within(&input, IMAGE);
    halide_rt_within(&output, IMAGE);
    assert(shift(&input, &output) == 0);

    assert(needed[0].extent <= TILE && needed[1].extent == TILE);
    for (int y = 0; y < TILE; y++) {
        for (int x = 0; x < needed[0].extent; x++)
            part[x + y * needed[1].stride] = pixel(needed[0].min + x, needed[1].min + y);
    }
    input.host = (uint8_t *)part;
    /* The second call finds both buffers on the device, and they must still be parts. */
    for (int call = 0; call < 2; call++) {
        assert(shift(&input, &output) == 0 && halide_copy_to_host(NULL, &output) == 0);
        for (int y = 0; y < TILE; y++) {
            for (int x = 0; x < TILE; x++)
                assert(result[y][x] == pixel(corner + x - 2, corner + y) * SIDE);
        }
    }
    assert(halide_device_free(NULL, &input) == 0 && halide_device_free(NULL, &output) == 0);
}

int main(void) {
    check_tile(0);
    check_tile(12);
    puts("done");
}

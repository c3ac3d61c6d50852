/* Prints a hash of each stencil's output, on an input of the size that it asks for. */

#include "blur.h"
#include "halide_rt.h"
#include "harris.h"

#include <stdio.h>
#include <stdlib.h>

static size_t count_of(const halide_buffer_t *buffer) {
    const halide_dimension_t *last = &buffer->dim[buffer->dimensions - 1];
    return (size_t)last->stride * (size_t)last->extent;
}

static void hash(int stencil(halide_buffer_t *, halide_buffer_t *), int dimensions) {
    halide_dimension_t needed[3] = {{0}}, wanted[2] = {{-3, 131, 0, 0}, {2, 70, 0, 0}};
    halide_buffer_t input = {.dimensions = dimensions, .dim = needed},
                    output = {.dimensions = 2, .dim = wanted};
    if (stencil(&input, &output) != 0) exit(1);
    input.host = calloc(count_of(&input), 4);
    output.host = calloc(count_of(&output), 4);
    for (uint32_t i = 0, state = 1; i < count_of(&input); i++) {
        state = state * 1664525 + 1013904223;
        if (input.type.code == halide_type_float) {
            ((float *)input.host)[i] = (float)(state >> 20) / 4096;
        } else {
            ((uint16_t *)input.host)[i] = (uint16_t)(state >> 18);
        }
    }
    if (stencil(&input, &output) != 0) exit(1);
    uint64_t sum = 0;
    for (size_t i = 0; i < count_of(&output) * 4; i++) sum = sum * 31 + output.host[i];
    if (sum == 0) exit(1);
    printf("%llx\n", (unsigned long long)sum);
}

int main(void) {
    hash(blur, 2);
    hash(harris, 3);
}

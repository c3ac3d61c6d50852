#include "halide_rt.h"
#include "outer.h"

#include <stdio.h>

int32_t scaled(int8_t value, float by) {
    return (int32_t)(value * by);
}

static int32_t *at(const halide_buffer_t *buffer, int x, int y) {
    const halide_dimension_t *dim = buffer->dim;
    return (int32_t *)buffer->host + (x - dim[0].min) * dim[0].stride +
           (y - dim[1].min) * dim[1].stride;
}

int mirror(const halide_buffer_t *input, int32_t status, halide_buffer_t *output) {
    const halide_dimension_t *dim = output->dim;
    for (int y = dim[1].min; y < dim[1].min + dim[1].extent; y++) {
        for (int x = dim[0].min; x < dim[0].min + dim[0].extent; x++) {
            *at(output, x, y) = *at(input, 9 - x, y);
        }
    }
    return status;
}

int main(void) {
    int8_t given[20];
    int32_t found[20];
    for (int i = 0; i < 20; i++) given[i] = (int8_t)-i;
    halide_dimension_t dims[2] = {{0, 10, 1, 0}, {0, 2, 10, 0}};
    halide_buffer_t input = {0, NULL, (uint8_t *)given, 0, {halide_type_int, 8, 1}, 2, dims, NULL};
    halide_buffer_t output = input;
    output.host = (uint8_t *)found, output.type.bits = 32;
    int status = outer(&input, 0, &output);
    printf("%d: %d %d %d %d %d\n", status, found[0], found[1], found[9], found[10], found[19]);
    printf("fails: %d\n", outer(&input, 5, &output) != 0);
}

// A program written for Halide, which prints what each call does.

#include "HalideBuffer.h"
#include HEADER

#include <atomic>
#include <cstdio>

#define JOINED(name, suffix) name##suffix
#define WITH(name, suffix) JOINED(name, suffix)

using Halide::Runtime::Buffer;

static int errors;
static std::atomic<int> allocations, loops;

static void print_sum(const Buffer<uint16_t> &image) {
    uint64_t sum = 0;
    image.for_each_element([&](int x, int y) { sum = sum * 31 + image(x, y); });
    printf("sum %llu\n", (unsigned long long)sum);
}

int main() {
    halide_set_error_handler([](void *, const char *) { errors++; });
    halide_set_custom_malloc([](void *context, size_t bytes) {
        allocations++;
        return halide_default_malloc(context, bytes);
    });
    halide_set_custom_do_par_for(
        [](void *context, halide_task_t task, int min, int extent, uint8_t *closure) {
            loops++;
            return halide_default_do_par_for(context, task, min, extent, closure);
        });

    Buffer<uint16_t> input(642, 482), output(640, 480);
    input.for_each_element([&](int x, int y) { input(x, y) = (x * x + 7 * y) % 9000; });
    printf("call %d\n", BLUR(input, 3, output));
    print_sum(output);
    printf("hooks %d %d\n", allocations > 0, loops > 0);

    Buffer<uint16_t> part = output.cropped(0, 100, 51).cropped(1, 7, 9);
    uint16_t divisor = 5;
    void *arguments[] = {input.raw_buffer(), &divisor, part.raw_buffer()};
    printf("argv %d\n", WITH(BLUR, _argv)(arguments));
    print_sum(output);

    Buffer<uint16_t> query(nullptr, 0, 0);
    printf("query %d", BLUR(query, 3, part));
    for (int d = 0; d < 2; d++)
        printf(" %d %d %d", query.dim(d).min(), query.dim(d).extent(), query.dim(d).stride());

    Buffer<float> floats(642, 482);
    Buffer<uint16_t> cube(642, 482, 1), small(641, 482), negative = output;
    negative.raw_buffer()->dim[1].extent = -1;
    printf("\ncodes");
    for (halide_buffer_t *bad :
         {(halide_buffer_t *)nullptr, floats.raw_buffer(), cube.raw_buffer(), small.raw_buffer()}) {
        printf(" %d", BLUR(bad, 3, output));
    }
    printf(" %d", BLUR(input, 3, negative));
    printf(" %d", BLUR(input, 0, output));
    printf(" %d", BLUR(input, 10, output));
    printf("\nerrors %d\n", errors);

    const halide_filter_metadata_t *about = WITH(BLUR, _metadata)();
    printf("version %d\n", about->version);
    for (int i = 0; i < about->num_arguments; i++) {
        const halide_filter_argument_t &each = about->arguments[i];
        printf("%s %d %d %d %d", each.name, each.kind, each.dimensions, each.type.code,
               each.type.bits);
        printf(" %d\n", each.scalar_max ? each.scalar_max->u.u16 : -1);
    }
}

// A program written for Halide's GPU code, with Halide's own headers.

#include "HalideBuffer.h"
#include "HalideRuntimeCuda.h"
#include "HalideRuntimeOpenCL.h"
#include "mixed.h"
#include "smooth.h"

#include <cassert>
#include <cstdio>
#include <string>
#include <thread>

using Image = Halide::Runtime::Buffer<uint16_t>;

static std::string last_error;

static void succeed(int status) {
    if (status != 0) fprintf(stderr, "status %d: %s\n", status, last_error.c_str()), exit(1);
}

static Image pattern(int width, int height, int seed) {
    Image image(width, height);
    image.for_each_element(
        [&](int x, int y) { image(x, y) = (x * 31 + y * y * 17 + seed) % 1000; });
    image.set_host_dirty();
    return image;
}

static Image expected(const Image &in, int gain) {
    Image out(in.width() - 1, in.height() - 1);
    out.set_min(in.dim(0).min(), in.dim(1).min());
    out.for_each_element([&](int x, int y) {
        out(x, y) = (in(x, y) + in(x + 1, y) + in(x, y + 1) + in(x + 1, y + 1)) * gain;
    });
    return out;
}

static void compare(Image found, const Image &wanted) {
    succeed(found.copy_to_host());
    const Image &read = found;
    read.for_each_element([&](int x, int y) { assert(read(x, y) == wanted(x, y)); });
}

static const halide_device_interface_t *results_stay_on_the_device() {
    Image input = pattern(38, 20, 1), middle(37, 19), output(36, 18);
    middle.fill(7);
    succeed(smooth(input, 3, middle));
    succeed(smooth(middle, 2, output));
    assert(!input.host_dirty() && !input.device_dirty() && middle.device_dirty());
    assert(middle.data()[0] == 7);
    succeed(output.device_sync());
    compare(output, expected(expected(input, 3), 2));

    // A change on the host is copied because of its flag.
    input(5, 5) = 999;
    succeed(smooth(input, 3, middle));
    compare(middle, expected(input, 3));

    // The last stage of this one runs on the host.
    succeed(mixed(input, 5, middle));
    assert(middle.host_dirty() && !middle.device_dirty());
    succeed(smooth(middle, 1, output));
    compare(output, expected(expected(input, 5), 1));

    const halide_device_interface_t *interface = input.raw_buffer()->device_interface;
    succeed(input.device_free());
    assert(!input.has_device_allocation());
    return interface;
}

static void any_layout_works(const halide_device_interface_t *interface) {
    Image input = pattern(38, 20, 2), wanted = expected(input, 4), output(37, 19);
    output.fill(9);
    Image part = output.cropped({{3, 20}, {2, 11}});
    succeed(smooth(input, 4, part));
    compare(part, wanted);
    assert(output.data()[2 * 37 + 2] == 9 && output.data()[2 * 37 + 23] == 9);

    Image turned = Image(19, 37).transposed(0, 1);
    succeed(smooth(input, 4, turned));
    compare(turned, wanted);

    Image mirrored = pattern(38, 20, 3);
    halide_dimension_t backwards[] = {{0, 38, -1}, {0, 20, 38}};
    Image flipped(mirrored.data() + 37, 2, backwards);
    succeed(smooth(flipped, 1, output));
    compare(output, expected(flipped, 1));

    // A crop shares the device's memory, which alone is up to date.
    succeed(smooth(input, 4, output));
    Image crop = output.cropped({{1, 30}, {3, 9}}), small(29, 8);
    assert(crop.has_device_allocation() && crop.device_dirty());
    small.set_min(1, 3);
    succeed(smooth(crop, 2, small));
    compare(small, expected(wanted, 2));
    Image row = output.sliced(1, 15);
    succeed(row.copy_to_host());
    assert(row.data()[36] == wanted(36, 15));

    Image only_there(nullptr, 37, 19), copy(10, 10);
    succeed(only_there.device_malloc(interface));
    succeed(smooth(input, 4, only_there));
    succeed(halide_buffer_copy(nullptr, only_there, nullptr, copy));
    compare(copy, wanted);
    assert(only_there.copy_to_host() == halide_error_code_host_is_null);
    assert(mixed(input, 4, only_there) == halide_error_code_host_is_null);
}

static void memory_is_lent_and_copied(const halide_device_interface_t *interface) {
    Image input = pattern(12, 9, 4), output(11, 8), lent(nullptr, 12, 9), both(nullptr, 12, 9);
    succeed(input.copy_to_device(interface));
    bool is_cuda = interface == halide_cuda_device_interface();
    uintptr_t handle =
        (is_cuda ? halide_cuda_get_device_ptr : halide_opencl_get_cl_mem)(nullptr, input);
    succeed(lent.device_wrap_native(interface, handle));
    succeed(both.device_and_host_malloc(interface));
    succeed(halide_buffer_copy(nullptr, lent, interface, both));
    succeed(lent.device_detach_native());
    succeed(smooth(both, 6, output));
    compare(output, expected(input, 6));
    compare(both, input);
    succeed(interface->device_and_host_free(nullptr, both));

    const halide_device_interface_t *other =
        is_cuda ? halide_opencl_device_interface() : halide_cuda_device_interface();
    assert(halide_copy_to_device(nullptr, input, other) ==
           halide_error_code_incompatible_device_interface);
    assert(halide_copy_to_host(nullptr, nullptr) == halide_error_code_buffer_argument_is_null);
    input.raw_buffer()->flags = halide_buffer_flag_host_dirty | halide_buffer_flag_device_dirty;
    assert(smooth(input, 1, output) == halide_error_code_host_and_device_dirty);
}

static void a_refused_call_writes_nothing() {
    Image input = pattern(8, 8, 5), output(8, 8), empty(0, 3);
    output.fill(9);
    assert(smooth(input, 1, output) == halide_error_code_access_out_of_bounds);
    assert(!output.device_dirty() && output.all_equal(9));
    succeed(smooth(input, 1, empty));
}

static void threads_share_an_input() {
    Image input = pattern(30, 30, 6);
    succeed(smooth(input, 0, Image(29, 29)));
    std::thread threads[3];
    for (int i = 0; i < 3; i++) {
        threads[i] = std::thread([&, i] {
            Image output(29, 29);
            for (int round = 0; round < 20; round++) succeed(smooth(input, i + round, output));
            compare(output, expected(input, i + 19));
        });
    }
    for (std::thread &thread : threads) thread.join();
}

int main() {
    halide_set_error_handler([](void *, const char *message) { last_error = message; });
    const halide_device_interface_t *interface = results_stay_on_the_device();
    any_layout_works(interface);
    memory_is_lent_and_copied(interface);
    a_refused_call_writes_nothing();
    threads_share_an_input();
    halide_device_release(nullptr, interface);
    puts("done");
}

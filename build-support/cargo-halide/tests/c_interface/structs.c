/* Calls a pipeline that takes structs and enums. It returns what it was given, as numbers. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "grade.h"
#include "halide_rt.h"

static char message[200];
static void keep(void *context, const char *text) {
    (void)context;
    snprintf(message, sizeof message, "%s", text);
}

static int64_t seen[6];
static int32_t edge;
static halide_dimension_t dim = {0, 6, 1, 0};
static halide_buffer_t numbers = {
    .host = (uint8_t *)seen, .type = {halide_type_int, 64, 1}, .dimensions = 1, .dim = &dim};
static halide_buffer_t returned = {.host = (uint8_t *)&edge, .type = {halide_type_int, 32, 1}};

static struct grade_Settings settings;
static struct grade_shift shift = {-7, grade_Edge_Far};

static int call(int64_t seed) {
    return grade(&settings, &shift, seed, &numbers, &returned);
}

int main(void) {
    halide_set_error_handler(keep);

    /* What is not in use may hold anything. */
    memset(&settings, 0xa5, sizeof settings);
    settings.blend.tag = grade_Blend_Darken;
    settings.floor.is_some = false;
    settings.int_[1] = -300;
    assert(call(grade_Seed_Large) == 0);
    int64_t expected[] = {1, -1, -300, 6, -7, -((int64_t)1 << 40)};
    assert(memcmp(seen, expected, sizeof seen) == 0 && edge == grade_Edge_Far);

    settings.blend = (struct grade_Blend){grade_Blend_Mix, .as.Mix = {.weight = 70}};
    settings.floor.is_some = true;
    settings.floor.value = 90;
    settings.gru00f6u00dfe[1]._0 = false;
    shift._1 = grade_Edge_Near;
    assert(call(grade_Seed_Small) == 0);
    assert(seen[0] == 70 && seen[1] == 90 && seen[3] == 5 && seen[5] == 1 && edge == -2);

    settings.blend = (struct grade_Blend){grade_Blend_Mark, .as.Mark = {'a', grade_Edge_Near}};
    assert(call(grade_Seed_Small) == 0 && seen[0] == -'a');

    /* An invalid value is refused with the outputs untouched. */
    seen[0] = 0;
    settings.blend.as.Mark._1 = 0;
    assert(call(grade_Seed_Small) == halide_error_code_requirement_failed);
    assert(strstr(message, "`settings.blend.Mark.1` must be a discriminant of `Edge`, but is 0"));
    settings.blend.as.Mark._1 = grade_Edge_Far;
    settings.blend.as.Mark._0 = 0xd800;
    assert(call(grade_Seed_Small) == halide_error_code_requirement_failed);
    assert(strstr(message, "must be a `char`"));
    for (int tag = -1; tag < 260; tag++) {
        settings.blend.tag = tag;
        assert((tag >= 0 && tag < 3) || call(grade_Seed_Small) == halide_error_code_requirement_failed);
    }
    settings.blend.tag = grade_Blend_Darken;
    assert(call(0) == halide_error_code_requirement_failed);
    assert(grade(NULL, &shift, 1, &numbers, &returned) == halide_error_code_buffer_argument_is_null);
    assert(seen[0] == 0);

    /* The metadata and `_argv` have each scalar on its own. */
    const struct halide_filter_metadata_t *metadata = grade_metadata();
    assert(metadata->num_arguments == 15);
    assert(strcmp(metadata->arguments[1].name, "settings.blend.Mix.weight") == 0);
    int32_t mix = grade_Blend_Mix, nine = 9, far = grade_Edge_Far;
    uint8_t weight = 3;
    bool no = false;
    int16_t small = 4;
    int64_t one = 1;
    void *arguments[] = {&mix, &weight, &nine, &nine, &no,  &one,     &small,   &small,
                         &no,  &no,     &nine, &far,  &one, &numbers, &returned};
    assert(grade_argv(arguments) == 0);
    assert(seen[0] == 3 && seen[1] == -1 && seen[2] == 4 && seen[4] == 9 && edge == 40);
    puts("done");
}

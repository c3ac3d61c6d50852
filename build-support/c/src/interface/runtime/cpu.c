
/* Which of a pipeline's CPU levels this processor runs. Features have Rust's names. */

#if (defined(__x86_64__) && defined(__GNUC__)) || (defined(_M_X64) && !defined(_M_ARM64EC))

#ifdef _MSC_VER
#include <intrin.h>

/* Leaves the answer alone if the processor has no such leaf. */
static void ask_processor(unsigned leaf, unsigned answer[4]) {
    int highest[4];
    __cpuid(highest, (int)(leaf & 0x80000000));
    if (leaf <= (unsigned)highest[0]) __cpuidex((int *)answer, (int)leaf, 0);
}

static unsigned saved_registers(void) {
    return (unsigned)_xgetbv(0);
}

#else
#include <cpuid.h>

static void ask_processor(unsigned leaf, unsigned answer[4]) {
    __get_cpuid_count(leaf, 0, &answer[0], &answer[1], &answer[2], &answer[3]);
}

static unsigned saved_registers(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

#endif

static void list_features(char *list) {
    unsigned basic[4] = {0}, structured[4] = {0}, extended[4] = {0};
    ask_processor(1, basic);
    ask_processor(7, structured);
    ask_processor(0x80000001, extended);
    /* A vector extension also needs the system to save its registers. Bit 27 says that `xgetbv` can
     * be asked which it saves, and `avx` and `avx512` are the bits of the answer that each needs. */
    const unsigned saved = basic[2] >> 27 & 1 ? saved_registers() : 0;
    const unsigned avx = 0x06, avx512 = 0xe6, first = basic[2], second = structured[1];
    const struct {
        const char *name;
        unsigned bit, registers;
    } features[] = {
        {"sse3 ", first, 0},
        {"ssse3 ", first >> 9, 0},
        {"sse4.1 ", first >> 19, 0},
        {"sse4.2 ", first >> 20, 0},
        {"movbe ", first >> 22, 0},
        {"popcnt ", first >> 23, 0},
        {"bmi1 ", second >> 3, 0},
        {"bmi2 ", second >> 8, 0},
        {"lzcnt ", extended[2] >> 5, 0},
        {"fma ", first >> 12, avx},
        {"avx ", first >> 28, avx},
        {"f16c ", first >> 29, avx},
        {"avx2 ", second >> 5, avx},
        {"avx512f ", second >> 16, avx512},
        {"avx512dq ", second >> 17, avx512},
        {"avx512cd ", second >> 28, avx512},
        {"avx512bw ", second >> 30, avx512},
        {"avx512vl ", second >> 31, avx512},
    };
    for (size_t i = 0; i < sizeof features / sizeof *features; i++) {
        unsigned registers = features[i].registers;
        if ((features[i].bit & 1) && (saved & registers) == registers)
            strcat(list, features[i].name);
    }
}

#elif defined(__linux__) && (defined(__aarch64__) || defined(__arm__))
#include <sys/auxv.h>

static void list_features(char *list) {
#ifdef __aarch64__
    if (getauxval(AT_HWCAP) >> 20 & 1) strcat(list, "dotprod ");
#else
    if (getauxval(AT_HWCAP) >> 12 & 1) strcat(list, "neon ");
#endif
}

#elif defined(_WIN32) && (defined(__aarch64__) || defined(_M_ARM64))

static void list_features(char *list) {
    /* `PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE`, which older headers lack. */
    enum { HAS_DOT_PRODUCTS = 43 };
    if (IsProcessorFeaturePresent(HAS_DOT_PRODUCTS)) strcat(list, "dotprod ");
}

#else

static void list_features(char *list) {
    (void)list;
#ifdef __ARM_FEATURE_DOTPROD
    strcat(list, "dotprod ");
#endif
}

#endif

/* Whether the processor has each feature of a list, in which each is followed by a space. */
static bool has_features(const char *wanted) {
    static Lock listing = UNLOCKED;
    static atomic_bool is_listed;
    static char present[256] = " ";
    if (!is_listed) {
        lock(&listing);
        if (!is_listed) list_features(present);
        is_listed = true;
        unlock(&listing);
    }
    while (*wanted) {
        size_t length = strcspn(wanted, " ") + 1;
        const char *at = present;
        while (at && strncmp(at + 1, wanted, length) != 0) at = strchr(at + 1, ' ');
        if (!at) return false;
        wanted += length;
    }
    return true;
}

/* The best CPU level that runs here, from the one that `HALIDE_CPU` names on, or else null. */
static const struct halide_rt_level *choose_level(const struct halide_rt_pipeline *pipeline) {
    const struct halide_rt_level *_Atomic *kept = pipeline->chosen;
    const struct halide_rt_level *chosen = *kept;
    if (chosen) return chosen;
    const char *cap = getenv("HALIDE_CPU");
    for (int i = pipeline->level_count; i-- > 0;) {
        const struct halide_rt_level *level = &pipeline->levels[i];
        if (has_features(level->features)) chosen = level;
        if (cap && strcmp(cap, level->name) == 0) break;
    }
    *kept = chosen;
    return chosen;
}


/* Sixteen bytes, as lanes of `size` bytes, on the architectures whose every processor has vectors.
 * `zip` gives the lanes of two vectors in turns, and `unzip` their even lanes and then their odd ones. */

/* Inlining makes the sizes constants, and unrolling lets a block of vectors stay in registers. */
#ifdef __GNUC__
#define INLINED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#elif defined(_MSC_VER)
#define INLINED static __forceinline
#define UNROLLED
#else
#define INLINED static inline
#define UNROLLED
#endif

enum { VECTOR_BYTES = 16, LINE_BYTES = 64, LINE_VECTORS = LINE_BYTES / VECTOR_BYTES };

#if defined(__SSE2__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define HAS_VECTORS 1
#include <emmintrin.h>
typedef __m128i Vector;

INLINED Vector load_vector(const char *from) {
    return _mm_loadu_si128((const Vector *)(const void *)from);
}

INLINED void store_vector(char *to, Vector vector) {
    _mm_storeu_si128((Vector *)(void *)to, vector);
}

INLINED void zip(int size, Vector a, Vector b, Vector *low, Vector *high) {
    switch (size) {
    case 1: *low = _mm_unpacklo_epi8(a, b), *high = _mm_unpackhi_epi8(a, b); break;
    case 2: *low = _mm_unpacklo_epi16(a, b), *high = _mm_unpackhi_epi16(a, b); break;
    case 4: *low = _mm_unpacklo_epi32(a, b), *high = _mm_unpackhi_epi32(a, b); break;
    default: *low = _mm_unpacklo_epi64(a, b), *high = _mm_unpackhi_epi64(a, b);
    }
}

/* The packs saturate, so each lane is first extended to twice its size. */
INLINED void unzip(int size, Vector a, Vector b, Vector *even, Vector *odd) {
    Vector low_bytes = _mm_set1_epi16(0xff);
    __m128 first = _mm_castsi128_ps(a), second = _mm_castsi128_ps(b);
    switch (size) {
    case 1:
        *even = _mm_packus_epi16(_mm_and_si128(a, low_bytes), _mm_and_si128(b, low_bytes));
        *odd = _mm_packus_epi16(_mm_srli_epi16(a, 8), _mm_srli_epi16(b, 8));
        break;
    case 2:
        *even = _mm_packs_epi32(_mm_srai_epi32(_mm_slli_epi32(a, 16), 16),
                                _mm_srai_epi32(_mm_slli_epi32(b, 16), 16));
        *odd = _mm_packs_epi32(_mm_srai_epi32(a, 16), _mm_srai_epi32(b, 16));
        break;
    case 4:
        *even = _mm_castps_si128(_mm_shuffle_ps(first, second, _MM_SHUFFLE(2, 0, 2, 0)));
        *odd = _mm_castps_si128(_mm_shuffle_ps(first, second, _MM_SHUFFLE(3, 1, 3, 1)));
        break;
    default: zip(size, a, b, even, odd);
    }
}

INLINED Vector reversed(int size, Vector all) {
    if (size == 4) return _mm_shuffle_epi32(all, _MM_SHUFFLE(0, 1, 2, 3));
    if (size == 1) all = _mm_or_si128(_mm_slli_epi16(all, 8), _mm_srli_epi16(all, 8));
    if (size <= 2) all = _mm_shufflelo_epi16(all, _MM_SHUFFLE(0, 1, 2, 3));
    if (size <= 2) all = _mm_shufflehi_epi16(all, _MM_SHUFFLE(0, 1, 2, 3));
    return _mm_shuffle_epi32(all, _MM_SHUFFLE(1, 0, 3, 2));
}

INLINED void prefetch(uintptr_t address) {
    _mm_prefetch((const char *)address, _MM_HINT_T0);
}

#elif defined(__aarch64__) && defined(__ARM_NEON) && defined(__GNUC__) && !defined(__ARM_BIG_ENDIAN)
#define HAS_VECTORS 1
#include <arm_neon.h>
typedef uint8x16_t Vector;

/* An operation on two vectors, whose bytes are taken as wider lanes. */
#define IN_LANES(operation, lane, a, b)                                                            \
    vreinterpretq_u8_##lane(                                                                       \
        operation##_##lane(vreinterpretq_##lane##_u8(a), vreinterpretq_##lane##_u8(b)))
#define SIZED(operation, size, a, b)                                                               \
    (size == 1   ? operation##_u8(a, b)                                                            \
     : size == 2 ? IN_LANES(operation, u16, a, b)                                                  \
     : size == 4 ? IN_LANES(operation, u32, a, b)                                                  \
                 : IN_LANES(operation, u64, a, b))

INLINED Vector load_vector(const char *from) {
    return vld1q_u8((const uint8_t *)from);
}

INLINED void store_vector(char *to, Vector vector) {
    vst1q_u8((uint8_t *)to, vector);
}

INLINED void zip(int size, Vector a, Vector b, Vector *low, Vector *high) {
    *low = SIZED(vzip1q, size, a, b), *high = SIZED(vzip2q, size, a, b);
}

INLINED void unzip(int size, Vector a, Vector b, Vector *even, Vector *odd) {
    *even = SIZED(vuzp1q, size, a, b), *odd = SIZED(vuzp2q, size, a, b);
}

INLINED Vector reversed(int size, Vector all) {
    if (size == 1) all = vrev64q_u8(all);
    if (size == 2) all = vreinterpretq_u8_u16(vrev64q_u16(vreinterpretq_u16_u8(all)));
    if (size == 4) all = vreinterpretq_u8_u32(vrev64q_u32(vreinterpretq_u32_u8(all)));
    return vextq_u8(all, all, 8);
}

INLINED void prefetch(uintptr_t address) {
    __builtin_prefetch((const void *)address);
}

#else
#define HAS_VECTORS 0
#endif

/* Generated code, in OpenCL C 1.2. */

/* A fused product would change the bits of a result. */
#pragma OPENCL FP_CONTRACT OFF

/* Some drivers would print their warnings on the program's standard error. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Weverything"
#endif

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif

/* The steps of a loop that has no barrier. PoCL adds barriers to a loop that it knows all threads
   run alike, and can then lose their values, so it is given a zero that may differ between them. */
#ifdef POCL_DEVICE_ADDRESS_BITS
#define hl_steps(count) ((count) + (hl_zero & (int)get_local_id(0)))
#else
#define hl_steps(count) (count)
#endif

/* C's names. They are macros, so that those that go unused cost nothing to compile. */
#define int8_t char
#define int16_t short
#define int32_t int
#define int64_t long
#define uint8_t uchar
#define uint16_t ushort
#define uint32_t uint
#define uint64_t ulong
#ifndef UINT64_C
#define UINT64_C(value) value##UL
#endif
#ifndef INT64_MIN
#define INT64_MIN LONG_MIN
#endif
#define _Alignas(bytes)
#define ceilf ceil
#define copysignf copysign
#define fabsf fabs
#define floorf floor
#define fmaf fma
#define nearbyint rint
#define nearbyintf rint
#define sqrtf sqrt
#define truncf trunc
/* Written as a choice, this becomes an instruction that Oclgrind lacks. PoCL takes `abs` of the
 * least integer for undefined. */
#define hl_magnitude(value) abs_diff((long)(value), 0L)
#define hl_ones(bits) (int)popcount((ulong)(bits))
#define hl_width(bits) (64 - (int)clz((ulong)(bits)))

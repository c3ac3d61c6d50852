/* The runtime of compiled pipelines, in C11. Its symbols are weak, so that a program can link
 * several copies, or define a hook itself. `HALIDE_RT_NO_THREADS` leaves out the thread pool. */

#if defined(__linux__) && !defined(_GNU_SOURCE)
#define _GNU_SOURCE
#endif

#ifdef _WIN32
#define _CRT_SECURE_NO_WARNINGS
#define WIN32_LEAN_AND_MEAN
#define NOGDI
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
#endif

#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HL_INSIDE_RUNTIME

#if defined(__GNUC__) && !defined(_WIN32)
#define WEAK __attribute__((weak))
#else
#define WEAK
#endif

#if defined(_WIN32) && !defined(HALIDE_RT_NO_THREADS)
#define HAS_THREADS 1
typedef SRWLOCK Lock;
#define UNLOCKED SRWLOCK_INIT
#define lock AcquireSRWLockExclusive
#define unlock ReleaseSRWLockExclusive
#elif (defined(__unix__) || defined(__APPLE__)) && !defined(__wasm__) &&                           \
    !defined(HALIDE_RT_NO_THREADS)
#define HAS_THREADS 1
#include <pthread.h>
#include <sched.h>
#include <unistd.h>
typedef pthread_mutex_t Lock;
#define UNLOCKED PTHREAD_MUTEX_INITIALIZER
#define lock pthread_mutex_lock
#define unlock pthread_mutex_unlock
#else
#define HAS_THREADS 0
/* The program may still have threads of its own. */
typedef atomic_flag Lock;
#define UNLOCKED ATOMIC_FLAG_INIT
#define unlock atomic_flag_clear
static void lock(Lock *flag) {
    while (atomic_flag_test_and_set(flag)) {
    }
}
#endif

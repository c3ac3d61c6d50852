
/* What the thread pool needs of the system: conditions, threads, and a count of the processors. */

#if HAS_THREADS

enum { THREAD_STACK_BYTES = 8 << 20 };

/* The work of each of the pool's threads. */
static void serve(void);

#ifdef _WIN32

typedef CONDITION_VARIABLE Condition;
#define NO_WAITERS CONDITION_VARIABLE_INIT
#define wait_for(condition, held) SleepConditionVariableSRW(condition, held, INFINITE, 0)
#define wake_all WakeAllConditionVariable

typedef HANDLE Thread;

static DWORD WINAPI run_thread(void *unused) {
    (void)unused;
    serve();
    return 0;
}

static bool start_thread(Thread *thread) {
    *thread = CreateThread(NULL, THREAD_STACK_BYTES, run_thread, NULL,
                           STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return *thread != NULL;
}

static void join_thread(Thread thread) {
    WaitForSingleObject(thread, INFINITE);
    CloseHandle(thread);
}

static long count_processors(void) {
    SYSTEM_INFO machine;
    GetSystemInfo(&machine);
    return (long)machine.dwNumberOfProcessors;
}

#else

typedef pthread_cond_t Condition;
#define NO_WAITERS PTHREAD_COND_INITIALIZER
#define wait_for pthread_cond_wait
#define wake_all pthread_cond_broadcast

typedef pthread_t Thread;

static void *run_thread(void *unused) {
    serve();
    return unused;
}

static bool start_thread(Thread *thread) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0) return false;
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    bool has_started = pthread_create(thread, &attributes, run_thread, NULL) == 0;
    pthread_attr_destroy(&attributes);
    return has_started;
}

static void join_thread(Thread thread) {
    pthread_join(thread, NULL);
}

static long count_processors(void) {
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
    return sysconf(_SC_NPROCESSORS_ONLN);
}

#endif
#endif

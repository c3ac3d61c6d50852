
/* The thread pool. The thread that starts a loop works on it too, and waits only for iterations
 * that others have begun, so loops can nest and can start on many threads at once. */

enum { MOST_THREADS = 256 };

static atomic_int wanted_threads;

#if HAS_THREADS

static int default_threads(void) {
    const char *names[] = {"HALIDE_THREADS", "HL_NUM_THREADS"};
    for (int i = 0; i < 2; i++) {
        const char *text = getenv(names[i]);
        long count = text ? strtol(text, NULL, 10) : 0;
        if (count > 0) return count < MOST_THREADS ? (int)count : MOST_THREADS;
    }
    long count = count_processors();
    return count < 1 ? 1 : count < MOST_THREADS ? (int)count : MOST_THREADS;
}

#else

static int default_threads(void) {
    return 1;
}

#endif

WEAK int halide_get_num_threads(void) {
    int count = 0;
    if (wanted_threads == 0)
        atomic_compare_exchange_strong(&wanted_threads, &count, default_threads());
    return wanted_threads;
}

WEAK int halide_set_num_threads(int count) {
    int old = halide_get_num_threads();
    wanted_threads = count <= 0 || !HAS_THREADS ? default_threads()
                     : count < MOST_THREADS     ? count
                                                : MOST_THREADS;
    return old;
}

struct Job {
    void *user_context;
    halide_task_t task;
    uint8_t *closure;
    int min;
    unsigned extent;
    atomic_uint next;
    atomic_int status;
    /* These two belong to the pool's lock. */
    int helpers;
    struct Job *older;
};

static void work_on(struct Job *job) {
    for (unsigned step; job->status == 0 && (step = job->next++) < job->extent;) {
        int status =
            halide_do_task(job->user_context, job->task, job->min + (int)step, job->closure);
        if (status != 0) job->status = status;
    }
}

#if HAS_THREADS

static struct {
    Lock lock;
    Condition work_added, helper_left;
    struct Job *newest;
    Thread threads[MOST_THREADS];
    int started, busy;
    bool is_ending;
} pool = {.lock = UNLOCKED, .work_added = NO_WAITERS, .helper_left = NO_WAITERS};

static void serve(void) {
    lock(&pool.lock);
    while (!pool.is_ending) {
        struct Job *job = pool.newest;
        while (job && (job->status != 0 || job->next >= job->extent)) job = job->older;
        if (!job || pool.busy + 1 >= wanted_threads) {
            wait_for(&pool.work_added, &pool.lock);
            continue;
        }
        job->helpers++, pool.busy++;
        unlock(&pool.lock);
        work_on(job);
        lock(&pool.lock);
        pool.busy--;
        if (--job->helpers == 0) wake_all(&pool.helper_left);
    }
    unlock(&pool.lock);
}

/* Where a thread cannot be started, the others do its share. */
static void start_threads(int count) {
    while (pool.started < count && start_thread(&pool.threads[pool.started])) pool.started++;
}

/* Lists a job for the pool's threads and works on it. The job is on the caller's stack, so it is
 * taken off the list, and its helpers have left, before this returns. */
static void share(struct Job *job, int threads) {
    lock(&pool.lock);
    start_threads(threads - 1);
    job->older = pool.newest;
    pool.newest = job;
    wake_all(&pool.work_added);
    unlock(&pool.lock);

    work_on(job);

    lock(&pool.lock);
    struct Job **link = &pool.newest;
    while (*link != job) link = &(*link)->older;
    *link = job->older;
    while (job->helpers > 0) wait_for(&pool.helper_left, &pool.lock);
    unlock(&pool.lock);
}

#endif

WEAK void halide_shutdown_thread_pool(void) {
#if HAS_THREADS
    lock(&pool.lock);
    pool.is_ending = true;
    wake_all(&pool.work_added);
    unlock(&pool.lock);
    while (pool.started > 0) join_thread(pool.threads[--pool.started]);
    pool.is_ending = false;
#endif
}

WEAK int halide_default_do_par_for(void *user_context, halide_task_t task, int min, int extent,
                                   uint8_t *closure) {
    struct Job job = {user_context, task, closure, min, extent > 0 ? (unsigned)extent : 0, 0, 0, 0,
                      NULL};
#if HAS_THREADS
    int threads = halide_get_num_threads();
    if (threads > 1 && extent > 1) {
        share(&job, threads);
        return job.status;
    }
#endif
    work_on(&job);
    return job.status;
}

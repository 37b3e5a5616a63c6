#include "comm/exchanger.h"

#include "comm/activity.h"
#include "comm/shares.h"

// Waking the thread costs more than exchanging this much, so less waits for company or the finish.
enum { WORTH_WAKING_BYTES = 128 << 10 };

struct Exchanger {
    Comm *comm;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t woken, idle;
    Arena arena;
    Collective *jobs;
    int count, taken;
    size_t unannounced_bytes;
    bool is_busy, must_stop; // while busy, the jobs are the thread's to take
};

static void run_job(Comm *comm, Collective job) {
    size_t count = job.size / element_size(job.element);
    switch (job.kind) {
    case COLLECTIVE_ALL_REDUCE:
        comm_sum(comm, job.bytes, count, job.element);
        break;
    case COLLECTIVE_REDUCE_SCATTER:
        shares_reduce(comm, job.bytes, count, job.element);
        break;
    case COLLECTIVE_ALL_GATHER:
        shares_gather(comm, job.bytes, count, job.element);
        break;
    }
}

// Called with the lock held.
static void run_jobs(Exchanger *exchanger) {
    while (exchanger->taken < exchanger->count) {
        Collective job = exchanger->jobs[exchanger->taken++];
        pthread_mutex_unlock(&exchanger->lock);
        run_job(exchanger->comm, job);
        pthread_mutex_lock(&exchanger->lock);
    }
    exchanger->count = exchanger->taken = 0;
    exchanger->unannounced_bytes = 0;
}

static void *run_exchanger(void *argument) {
    Exchanger *exchanger = argument;
    pthread_mutex_lock(&exchanger->lock);
    while (!exchanger->must_stop) {
        if (exchanger->is_busy) {
            run_jobs(exchanger);
            exchanger->is_busy = false;
            pthread_cond_signal(&exchanger->idle);
        } else {
            pthread_cond_wait(&exchanger->woken, &exchanger->lock);
        }
    }
    pthread_mutex_unlock(&exchanger->lock);
    return NULL;
}

void exchanger_add(Exchanger *exchanger, Collective job) {
    pthread_mutex_lock(&exchanger->lock);
    ARENA_PUSH(&exchanger->arena, exchanger->jobs, exchanger->count, job);
    exchanger->unannounced_bytes += job.size;
    bool wakes = !exchanger->is_busy && exchanger->unannounced_bytes >= WORTH_WAKING_BYTES;
    exchanger->is_busy |= wakes;
    pthread_mutex_unlock(&exchanger->lock);
    if (wakes)
        pthread_cond_signal(&exchanger->woken);
}

void exchanger_finish(Exchanger *exchanger) {
    COMMUNICATING;
    pthread_mutex_lock(&exchanger->lock);
    while (exchanger->is_busy)
        pthread_cond_wait(&exchanger->idle, &exchanger->lock);
    run_jobs(exchanger);
    pthread_mutex_unlock(&exchanger->lock);
}

static void exchanger_stop(void *resource) {
    Exchanger *exchanger = resource;
    exchanger_finish(exchanger);
    pthread_mutex_lock(&exchanger->lock);
    exchanger->must_stop = true;
    pthread_cond_signal(&exchanger->woken);
    pthread_mutex_unlock(&exchanger->lock);
    pthread_join(exchanger->thread, NULL);
    arena_release(&exchanger->arena);
}

Exchanger *exchanger_start(Arena *arena, Comm *comm) {
    Exchanger *exchanger = ARENA_NEW(arena, Exchanger, 1);
    *exchanger = (Exchanger){.comm = comm,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .woken = PTHREAD_COND_INITIALIZER,
                             .idle = PTHREAD_COND_INITIALIZER};
    exchanger->thread = background_thread_start(run_exchanger, exchanger);
    arena_defer(arena, exchanger_stop, exchanger);
    return exchanger;
}

#include "base/worker.h"

#include <errno.h>
#include <pthread.h>

struct Worker {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    Error *(*job)(void *); // NULL when idle
    void *context;
    Error *outcome;
    bool closing;
};

static void *work(void *argument) {
    Worker *worker = argument;
    pthread_mutex_lock(&worker->lock);
    while (!worker->closing) {
        if (!worker->job) {
            pthread_cond_wait(&worker->changed, &worker->lock);
            continue;
        }
        pthread_mutex_unlock(&worker->lock);
        Error *outcome = worker->job(worker->context);
        pthread_mutex_lock(&worker->lock);
        worker->outcome = outcome;
        worker->job = NULL;
        pthread_cond_broadcast(&worker->changed);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

static void close_worker(void *resource) {
    Worker *worker = resource;
    error_free(worker_wait(worker));
    pthread_mutex_lock(&worker->lock);
    worker->closing = true;
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, NULL);
}

Error *worker_new(Arena *arena, Worker **result) {
    Worker *worker = *result = ARENA_NEW(arena, Worker, 1);
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->changed, NULL);
    errno = pthread_create(&worker->thread, NULL, work, worker);
    if (errno)
        return error_errno("cannot start a thread");
    arena_defer(arena, close_worker, worker);
    return NULL;
}

void worker_start(Worker *worker, Error *(*job)(void *context), void *context) {
    pthread_mutex_lock(&worker->lock);
    worker->job = job;
    worker->context = context;
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
}

bool worker_is_busy(Worker *worker) {
    pthread_mutex_lock(&worker->lock);
    bool busy = worker->job != NULL;
    pthread_mutex_unlock(&worker->lock);
    return busy;
}

Error *worker_wait(Worker *worker) {
    pthread_mutex_lock(&worker->lock);
    while (worker->job)
        pthread_cond_wait(&worker->changed, &worker->lock);
    Error *outcome = worker->outcome;
    worker->outcome = NULL;
    pthread_mutex_unlock(&worker->lock);
    return outcome;
}

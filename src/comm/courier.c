#include "comm/courier.h"

#include <mpi.h>

#include "comm/activity.h"

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    bool is_running, must_stop, has_news;
    int transfers;
} courier = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

// False once it is time to stop.
static bool await_transfers(Patience *patience) {
    pthread_mutex_lock(&courier.lock);
    while (courier.transfers == 0 && !courier.must_stop)
        pthread_cond_wait(&courier.changed, &courier.lock);
    if (courier.has_news)
        *patience = (Patience){0};
    courier.has_news = false;
    bool goes_on = !courier.must_stop;
    pthread_mutex_unlock(&courier.lock);
    return goes_on;
}

static void *run_courier(void *unused) {
    for (Patience patience = {0}; await_transfers(&patience); patience_pause(&patience)) {
        // A thread that waits is polling already.
        if (activity_now().any_waits) {
            sleep_seconds(1e-3);
            patience = (Patience){0};
        }
        // Nothing is ever sent on this communicator, and a probe in vain advances all transfers.
        int found;
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
    return unused;
}

void courier_add(int transfers) {
    pthread_mutex_lock(&courier.lock);
    courier.transfers += transfers;
    if (transfers > 0) {
        if (!courier.is_running)
            courier.thread = background_thread_start(run_courier, NULL);
        courier.is_running = courier.has_news = true;
        pthread_cond_signal(&courier.changed);
    }
    pthread_mutex_unlock(&courier.lock);
}

void courier_stop(void) {
    pthread_mutex_lock(&courier.lock);
    courier.must_stop = true;
    bool is_running = courier.is_running;
    pthread_cond_signal(&courier.changed);
    pthread_mutex_unlock(&courier.lock);
    if (is_running)
        pthread_join(courier.thread, NULL);
}

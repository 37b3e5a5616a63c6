#include "data/io/pipeline.h"

#include <pthread.h>
#include <stdint.h>

#include "base/worker.h"

typedef struct {
    bool is_worked;
    Error *error;
} Slot;

// The steps run without the lock. All else holds it.
typedef struct {
    const Pipeline *pipeline;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    Slot *slots; // one for each batch; they are used in turn
    int64_t taken, finished;
    bool is_taking, is_finishing, is_drained;
    Error *error;
} Flow;

static void relock_and_tell(Flow *flow) {
    pthread_mutex_lock(&flow->lock);
    pthread_cond_broadcast(&flow->changed);
}

static void take_and_work(Flow *flow) {
    const Pipeline *pipeline = flow->pipeline;
    int place = (int)(flow->taken % pipeline->batch_count);
    bool is_taken = false;
    flow->is_taking = true;
    pthread_mutex_unlock(&flow->lock);
    Error *error = pipeline->take(pipeline->context, pipeline->batches[place], &is_taken);
    relock_and_tell(flow);
    flow->is_taking = false;
    flow->is_drained |= error || !is_taken;
    if (!error && !is_taken)
        return;
    flow->taken++;
    if (!error) {
        pthread_mutex_unlock(&flow->lock);
        error = pipeline->work(pipeline->batches[place]);
        relock_and_tell(flow);
    }
    flow->slots[place] = (Slot){true, error};
}

static void finish(Flow *flow, int place) {
    const Pipeline *pipeline = flow->pipeline;
    Error *error = error_first(flow->error, flow->slots[place].error);
    flow->slots[place] = (Slot){0};
    flow->is_finishing = true;
    pthread_mutex_unlock(&flow->lock);
    if (!error)
        error = pipeline->finish(pipeline->context, pipeline->batches[place]);
    relock_and_tell(flow);
    flow->is_finishing = false;
    flow->finished++;
    flow->error = error;
    flow->is_drained |= error != NULL;
}

static Error *serve(void *context) {
    Flow *flow = context;
    int count = flow->pipeline->batch_count;
    pthread_mutex_lock(&flow->lock);
    while (!flow->is_drained || flow->finished < flow->taken) {
        int oldest = (int)(flow->finished % count);
        if (!flow->is_finishing && flow->slots[oldest].is_worked)
            finish(flow, oldest);
        else if (!flow->is_taking && !flow->is_drained && flow->taken - flow->finished < count)
            take_and_work(flow);
        else
            pthread_cond_wait(&flow->changed, &flow->lock);
    }
    pthread_mutex_unlock(&flow->lock);
    return NULL;
}

Error *pipeline_run(const Pipeline *pipeline, int threads) {
    Arena arena = {0};
    Flow flow = {pipeline, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                 .slots = ARENA_NEW(&arena, Slot, pipeline->batch_count)};
    for (int i = 1; i < threads; i++) {
        Worker *worker;
        Error *error = worker_new(&arena, &worker);
        if (!error)
            worker_start(worker, serve, &flow);
        error_free(error); // the other threads do its share
    }
    serve(&flow);
    arena_release(&arena); // waits for the workers
    return flow.error;
}

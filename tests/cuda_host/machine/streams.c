// Streams, events and graphs. Work is done only when the host waits for it, and then only that work
// and what it was told to wait for. So a missing wait changes the result.
#include <stdlib.h>
#include <string.h>

#include "machine.h"

// The work of a queue before `position`.
typedef struct {
    struct Queue *queue;
    int position;
} Mark;

typedef struct {
    void (*run)(void *); // NULL for a wait
    void *arguments;
    Mark awaited;
} Task;

// The work of a stream, or of one branch of a graph.
typedef struct Queue {
    Task *tasks;
    int count, done;
    cudaGraph_t graph;
    int joined; // how much of a branch the graph's trunk waits for
} Queue;

struct CUstream_st {
    bool destroyed, polled;
    int device;
    Queue own, *queue; // they differ during a capture
};

struct CUevent_st {
    bool destroyed;
    Mark mark;
};

struct CUgraph_st {
    bool destroyed, capturing;
    Queue **branches; // the first is the trunk
    int branch_count;
    size_t nodes;
};

struct CUgraphExec_st {
    bool destroyed;
    cudaGraph_t graph;
};

#define REQUIRE_LIVE(handle)                                                                       \
    REQUIRE((handle) && !(handle)->destroyed, "%s was given a null or destroyed handle", __func__)

static cudaStream_t *streams;
static int stream_count, live_instances;
static _Thread_local cudaGraph_t own_capture;

static void run_to(Mark mark) {
    Queue *queue = mark.queue;
    // In one order other streams run as early as they may, and in the other as late.
    if (queue->done < mark.position && machine_descends())
        for (int i = queue->done; i < mark.position; i++)
            if (!queue->tasks[i].run)
                run_to(queue->tasks[i].awaited);
    while (queue->done < mark.position) {
        Task task = queue->tasks[queue->done++];
        if (!task.run) {
            run_to(task.awaited);
            continue;
        }
        task.run(task.arguments);
        if (!queue->graph)
            free(task.arguments);
    }
}

static void finish(Mark mark) {
    if (!mark.queue || mark.queue->done >= mark.position)
        return;
    memory_expose();
    run_to(mark);
    memory_hide();
}

static Mark end_of(Queue *queue) {
    return (Mark){queue, queue->count};
}

void streams_finish_all(void) {
    for (int i = 0; i < stream_count; i++)
        finish(end_of(&streams[i]->own));
}

static void run_graph(void *arguments) {
    cudaGraph_t graph = *(cudaGraph_t *)arguments;
    for (int i = 0; i < graph->branch_count; i++)
        graph->branches[i]->done = 0;
    run_to(end_of(graph->branches[0]));
}

static bool task_calls(const Task *task, void (*run)(void *)) {
    if (task->run != run_graph)
        return task->run == run;
    cudaGraph_t graph = *(cudaGraph_t *)task->arguments;
    for (int i = 0; i < graph->branch_count; i++)
        for (int k = 0; k < graph->branches[i]->count; k++)
            if (graph->branches[i]->tasks[k].run == run)
                return true;
    return false;
}

void streams_advance_to(void (*run)(void *)) {
    for (int i = 0; i < stream_count; i++) {
        Queue *queue = &streams[i]->own;
        for (int k = queue->done; k < queue->count; k++)
            if (task_calls(&queue->tasks[k], run)) {
                finish((Mark){queue, k + 1});
                return;
            }
    }
}

static void add_task(cudaStream_t stream, Task task) {
    REQUIRE(stream->device == machine_device(), "a stream of device %d is used on device %d",
            stream->device, machine_device());
    ARENA_PUSH(&machine_arena, stream->queue->tasks, stream->queue->count, task);
}

void stream_add(cudaStream_t stream, void (*run)(void *), const void *arguments, size_t size) {
    LOCKED;
    REQUIRE_LIVE(stream);
    add_task(stream, (Task){run, memcpy(must_have(malloc(size)), arguments, size), {0}});
    if (stream->queue->graph)
        stream->queue->graph->nodes++;
}

void require_no_capture(const char *call) {
    REQUIRE(!own_capture, "%s during a capture", call);
}

bool graphs_exist(void) {
    return live_instances > 0;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *leastPriority, int *greatestPriority) {
    *leastPriority = 0;
    *greatestPriority = -5;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned int flags, int priority) {
    LOCKED;
    REQUIRE(flags == cudaStreamNonBlocking && priority <= 0, "blocking streams are not emulated");
    cudaStream_t stream = *pStream = ARENA_NEW(&machine_arena, struct CUstream_st, 1);
    stream->device = machine_device();
    stream->queue = &stream->own;
    ARENA_PUSH(&machine_arena, streams, stream_count, stream);
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    LOCKED;
    REQUIRE_LIVE(stream);
    require_no_capture("waiting for a stream");
    REQUIRE(!stream->queue->graph, "waiting for a stream that is being captured");
    machine_tally.waits += stream->own.done < stream->own.count;
    finish(end_of(&stream->own));
    return cudaSuccess;
}

// A busy stream says so once.
cudaError_t cudaStreamQuery(cudaStream_t stream) {
    LOCKED;
    REQUIRE_LIVE(stream);
    REQUIRE(!stream->queue->graph, "a query of a stream that is being captured");
    stream->polled = !stream->polled && stream->own.done < stream->own.count;
    return stream->polled ? cudaErrorNotReady : cudaStreamSynchronize(stream);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    LOCKED;
    cudaStreamSynchronize(stream);
    stream->destroyed = true;
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned int flags) {
    LOCKED;
    REQUIRE(flags & cudaEventDisableTiming, "timing is not emulated");
    *event = ARENA_NEW(&machine_arena, struct CUevent_st, 1);
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    LOCKED;
    REQUIRE_LIVE(event);
    event->destroyed = true;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    LOCKED;
    REQUIRE_LIVE(event);
    REQUIRE_LIVE(stream);
    event->mark = end_of(stream->queue);
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    LOCKED;
    REQUIRE_LIVE(event);
    require_no_capture("waiting for an event");
    REQUIRE(!event->mark.queue || !event->mark.queue->graph, "waiting for a captured event");
    finish(event->mark);
    return cudaSuccess;
}

static void add_branch(cudaGraph_t graph, cudaStream_t stream) {
    stream->queue = ARENA_NEW(&machine_arena, Queue, 1);
    stream->queue->graph = graph;
    ARENA_PUSH(&machine_arena, graph->branches, graph->branch_count, stream->queue);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int flags) {
    LOCKED;
    REQUIRE_LIVE(stream);
    REQUIRE_LIVE(event);
    REQUIRE(flags == 0, "external events are not emulated");
    Mark mark = event->mark;
    if (!mark.queue)
        return cudaSuccess;
    cudaGraph_t graph = mark.queue->graph;
    REQUIRE(!graph || graph->capturing, "a stream waits for an event of a capture that has ended");
    if (graph && !stream->queue->graph)
        add_branch(graph, stream);
    REQUIRE(stream->queue->graph == graph, "a capture waits for work outside it");
    if (graph && stream->queue == graph->branches[0])
        mark.queue->joined = MAX(mark.queue->joined, mark.position);
    add_task(stream, (Task){.awaited = mark});
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    LOCKED;
    REQUIRE_LIVE(stream);
    require_no_capture("beginning a capture");
    REQUIRE(mode == cudaStreamCaptureModeThreadLocal, "only thread-local captures are emulated");
    own_capture = ARENA_NEW(&machine_arena, struct CUgraph_st, 1);
    own_capture->capturing = true;
    add_branch(own_capture, stream);
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
    LOCKED;
    REQUIRE_LIVE(stream);
    cudaGraph_t graph = *pGraph = own_capture;
    REQUIRE(graph && stream->queue == graph->branches[0],
            "a capture must end on the stream and thread that began it");
    for (int i = 1; i < graph->branch_count; i++)
        REQUIRE(graph->branches[i]->joined == graph->branches[i]->count,
                "a capture ends with a stream that has not rejoined it");
    for (int i = 0; i < stream_count; i++)
        if (streams[i]->queue->graph == graph)
            streams[i]->queue = &streams[i]->own;
    graph->capturing = false;
    own_capture = NULL;
    return cudaSuccess;
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *numNodes) {
    LOCKED;
    REQUIRE_LIVE(graph);
    REQUIRE(!nodes, "a graph's nodes can only be counted");
    *numNodes = graph->nodes;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags) {
    LOCKED;
    REQUIRE_LIVE(graph);
    REQUIRE((flags & ~cudaGraphInstantiateFlagUseNodePriority) == 0, "a flag is not emulated");
    *pGraphExec = ARENA_NEW(&machine_arena, struct CUgraphExec_st, 1);
    (*pGraphExec)->graph = graph;
    live_instances++;
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    LOCKED;
    REQUIRE_LIVE(graph);
    graph->destroyed = true;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
    LOCKED;
    REQUIRE_LIVE(graphExec);
    graphExec->destroyed = true;
    live_instances--;
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
    LOCKED;
    REQUIRE_LIVE(graphExec);
    require_no_capture("launching a graph");
    machine_tally.graph_launches++;
    stream_add(stream, run_graph, &graphExec->graph, sizeof(cudaGraph_t));
    return cudaSuccess;
}

// Steps as CUDA graphs. A step runs once as it is, so that libraries and scratch memory are set up
// outside a capture; it is recorded the second time, and replayed from then on.
#include "gpu.h"

// The device's work up to a host call or the end of the step, and then that call.
typedef struct {
    cudaGraphExec_t graph;             // NULL if there is no such work
    void (*function)(void *arguments); // NULL at the end
    const void *arguments;
    size_t size;
} Segment;

typedef struct Recording {
    struct Recording *next;
    int key;
    Segment *segments;
    int segment_count;
    bool capturing;
} Recording;

// The function is called even after a failure, since other ranks may be waiting in it.
static void run_segment(Gpu *gpu, const Segment *segment) {
    if (segment->graph)
        (void)GPU_CALL(gpu, cudaGraphLaunch, segment->graph, gpu_join_all(gpu));
    if (segment->function) {
        SCOPED_ARENA(scratch);
        segment->function(arena_copy(&scratch, segment->arguments, segment->size));
    }
}

// A capture may neither wait for work from before it nor leave a branch open.
static void begin_segment(Gpu *gpu, Recording *recording) {
    gpu->recording = recording;
    recording->capturing =
        GPU_CALL(gpu, cudaStreamBeginCapture, gpu_join_all(gpu), cudaStreamCaptureModeThreadLocal);
}

static cudaGraphExec_t end_capture(Gpu *gpu) {
    cudaGraph_t graph = NULL;
    cudaGraphExec_t instance = NULL;
    size_t nodes = 0;
    gpu_check(gpu, cudaStreamEndCapture(gpu_join_all(gpu), &graph), "cudaStreamEndCapture");
    if (GPU_CALL(gpu, cudaGraphGetNodes, graph, NULL, &nodes) && nodes > 0)
        (void)GPU_CALL(gpu, cudaGraphInstantiateWithFlags, &instance, graph,
                       cudaGraphInstantiateFlagUseNodePriority);
    if (graph)
        cudaGraphDestroy(graph);
    return instance;
}

static void end_segment(Gpu *gpu, Segment segment) {
    Recording *recording = gpu->recording;
    gpu->recording = NULL;
    segment.graph = recording->capturing ? end_capture(gpu) : NULL;
    segment.arguments = arena_copy(&gpu->arena, segment.arguments, segment.size);
    ARENA_PUSH(&gpu->arena, recording->segments, recording->segment_count, segment);
    run_segment(gpu, &segment);
}

void gpu_host_call(Backend *backend, void (*function)(void *arguments), const void *arguments,
                   size_t size) {
    Gpu *gpu = gpu_of(backend);
    Recording *recording = gpu->recording;
    Segment segment = {NULL, function, arguments, size};
    if (recording) {
        end_segment(gpu, segment);
        begin_segment(gpu, recording);
    } else {
        run_segment(gpu, &segment);
    }
}

void gpu_replay(Backend *backend, int key, void (*step)(void *context), void *context) {
    Gpu *gpu = gpu_of(backend);
    Recording *recording = gpu->recordings;
    while (recording && recording->key != key)
        recording = recording->next;
    if (gpu->recording) {
        step(context);
    } else if (!recording) {
        recording = ARENA_NEW(&gpu->arena, Recording, 1);
        *recording = (Recording){.next = gpu->recordings, .key = key};
        gpu->recordings = recording;
        step(context);
    } else if (recording->segment_count == 0) {
        begin_segment(gpu, recording);
        step(context);
        end_segment(gpu, (Segment){0});
    } else {
        for (int i = 0; i < recording->segment_count; i++)
            run_segment(gpu, &recording->segments[i]);
    }
}

void gpu_forget_recordings(Gpu *gpu) {
    for (; gpu->recordings; gpu->recordings = gpu->recordings->next)
        for (int i = 0; i < gpu->recordings->segment_count; i++)
            if (gpu->recordings->segments[i].graph)
                cudaGraphExecDestroy(gpu->recordings->segments[i].graph);
}

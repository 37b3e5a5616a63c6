// NCCL between processes of one machine, through shared memory.
#include <fcntl.h>
#include <nccl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "machine.h"

enum { MAX_RANKS = 8, PARCEL = 64 << 10, PATIENCE_SECONDS = 30, NAP_MICROSECONDS = 50 };

typedef enum { ALL_REDUCE, REDUCE_SCATTER, ALL_GATHER } Kind;

// What all ranks must agree on.
typedef struct {
    Kind kind;
    ncclDataType_t type;
    size_t count;
} Collective;

// One rank's part of the shared memory.
typedef struct {
    atomic_long meetings;
    int device;
    Collective collective;
    double parcel[PARCEL / sizeof(double)];
} Desk;

struct ncclComm {
    int rank, ranks;
    Desk *desks;
    pthread_t helper;
    atomic_bool closing;
};

typedef struct {
    ncclComm_t comm;
    Collective collective;
    const char *send;
    char *receive;
} Call;

static size_t size_of(ncclDataType_t type) {
    REQUIRE(type == ncclFloat || type == ncclDouble || type == ncclBfloat16,
            "an NCCL type is not emulated");
    return type == ncclDouble ? 8 : type == ncclFloat ? 4 : 2;
}

static void meet(ncclComm_t comm) {
    long meeting = ++comm->desks[comm->rank].meetings;
    double deadline = clock_seconds() + PATIENCE_SECONDS;
    for (int rank = 0; rank < comm->ranks; rank++)
        while (comm->desks[rank].meetings < meeting) {
            REQUIRE(clock_seconds() < deadline, "rank %d never joins a collective", rank);
            usleep(NAP_MICROSECONDS);
        }
}

static void add_parcels(ncclComm_t comm, ncclDataType_t type, void *sums, size_t count) {
    Values values = type == ncclBfloat16 ? VALUES_BF16 : VALUES_FP32;
    for (size_t i = 0; i < count; i++) {
        double sum = 0;
        for (int rank = 0; rank < comm->ranks; rank++) {
            const double *parcel = comm->desks[rank].parcel;
            sum += type == ncclDouble ? parcel[i] : value_load(values, parcel, i);
        }
        if (type == ncclDouble)
            ((double *)sums)[i] = sum;
        else
            value_store(values, sums, i, (float)sum);
    }
}

// Exchanges `count` values from `first` on, of the run that belongs to rank `owner`.
static void exchange_parcel(const Call *call, int owner, size_t first, size_t count) {
    ncclComm_t comm = call->comm;
    Collective collective = call->collective;
    size_t size = size_of(collective.type), run = collective.count * size;
    Desk *own = &comm->desks[comm->rank];
    own->collective = collective;
    memcpy(own->parcel, call->send + owner * run + first * size, count * size);
    meet(comm);
    for (int rank = 0; rank < comm->ranks; rank++) {
        REQUIRE(memcmp(&comm->desks[rank].collective, &collective, sizeof collective) == 0,
                "ranks %d and %d are in different collectives", comm->rank, rank);
        if (collective.kind == ALL_GATHER)
            memcpy(call->receive + rank * run + first * size, comm->desks[rank].parcel,
                   count * size);
    }
    if (collective.kind == ALL_REDUCE || (collective.kind == REDUCE_SCATTER && owner == comm->rank))
        add_parcels(comm, collective.type, call->receive + first * size, count);
    meet(comm);
}

static void run_collective(void *arguments) {
    const Call *call = arguments;
    size_t count = call->collective.count, most = PARCEL / size_of(call->collective.type);
    int runs = call->collective.kind == REDUCE_SCATTER ? call->comm->ranks : 1;
    for (int owner = 0; owner < runs; owner++)
        for (size_t first = 0; first < count; first += most)
            exchange_parcel(call, owner, first, MIN(most, count - first));
}

static bool is_awaited(ncclComm_t comm) {
    for (int rank = 0; rank < comm->ranks; rank++)
        if (comm->desks[rank].meetings > comm->desks[comm->rank].meetings)
            return true;
    return false;
}

// A real GPU works while its host does something else. This one does so when a peer waits for it.
static void *serve_peers(void *argument) {
    ncclComm_t comm = argument;
    while (!comm->closing) {
        usleep(20 * NAP_MICROSECONDS);
        LOCKED;
        if (is_awaited(comm))
            streams_advance_to(run_collective);
    }
    return NULL;
}

static ncclResult_t add_collective(Call call, cudaStream_t stream) {
    LOCKED;
    Kind kind = call.collective.kind;
    size_t run = call.collective.count * size_of(call.collective.type);
    size_t sent = kind == REDUCE_SCATTER ? run * call.comm->ranks : run;
    size_t received = kind == ALL_GATHER ? run * call.comm->ranks : run;
    require_device_memory(call.send, sent, "what a collective sends");
    require_device_memory(call.receive, received, "what a collective receives");
    ptrdiff_t own_run = (ptrdiff_t)run * call.comm->rank;
    ptrdiff_t in_place = kind == REDUCE_SCATTER ? own_run : kind == ALL_GATHER ? -own_run : 0;
    REQUIRE(call.receive - call.send == in_place || call.receive >= call.send + sent ||
                call.send >= call.receive + received,
            "the buffers of a collective overlap, and not as they do in place");
    stream_add(stream, run_collective, &call, sizeof call);
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
    REQUIRE(op == ncclSum, "only sums are emulated");
    return add_collective((Call){comm, {ALL_REDUCE, datatype, count}, sendbuff, recvbuff}, stream);
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
    REQUIRE(op == ncclSum, "only sums are emulated");
    return add_collective((Call){comm, {REDUCE_SCATTER, datatype, recvcount}, sendbuff, recvbuff},
                          stream);
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
    return add_collective((Call){comm, {ALL_GATHER, datatype, sendcount}, sendbuff, recvbuff},
                          stream);
}

ncclResult_t ncclGetVersion(int *version) {
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclInvalidUsage ? "invalid usage" : "an emulated failure";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    *uniqueId = (ncclUniqueId){0};
    snprintf(uniqueId->internal, sizeof uniqueId->internal, "/dnntrain-nccl-%d-%.9f", getpid(),
             clock_seconds());
    return ncclSuccess;
}

static void release(ncclComm_t comm) {
    munmap(comm->desks, comm->ranks * sizeof(Desk));
    free(comm);
}

static bool shares_a_device(ncclComm_t comm) {
    for (int rank = 0; rank < comm->ranks; rank++)
        for (int other = 0; other < rank; other++)
            if (comm->desks[rank].device == comm->desks[other].device)
                return true;
    return false;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank) {
    require_no_capture("ncclCommInitRank");
    REQUIRE(rank >= 0 && rank < nranks && nranks <= MAX_RANKS, "rank %d of %d", rank, nranks);
    REQUIRE(machine_setting("NCCL_NVLS_ENABLE", 2) == 0, "sums in a switch may not repeat");
    size_t size = nranks * sizeof(Desk);
    int file = shm_open(commId.internal, O_RDWR | O_CREAT, 0600);
    REQUIRE(file >= 0 && ftruncate(file, (off_t)size) == 0, "cannot make shared memory");
    ncclComm_t made = must_have(calloc(1, sizeof *made));
    made->rank = rank;
    made->ranks = nranks;
    made->desks = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    REQUIRE(made->desks != MAP_FAILED, "cannot map shared memory");
    close(file);
    made->desks[rank].device = machine_device();
    meet(made);
    shm_unlink(commId.internal);
    if (shares_a_device(made)) {
        release(made);
        return ncclInvalidUsage;
    }
    REQUIRE(pthread_create(&made->helper, NULL, serve_peers, made) == 0, "cannot start a thread");
    *comm = made;
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    REQUIRE(!comm->closing, "a communicator is used after its end");
    *asyncError = ncclSuccess;
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    REQUIRE(!graphs_exist(), "ending a communicator waits for ever for the graphs that use it");
    comm->closing = true;
    pthread_join(comm->helper, NULL);
    LOCKED;
    streams_finish_all();
    release(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    return ncclCommDestroy(comm);
}

// Messages between two ranks.
#include <assert.h>
#include <stdlib.h>

#include "comm/channel.h"
#include "comm/courier.h"

struct Transfer {
    Comm *comm;
    Pending pending;
    bool is_send, has_courier;
    Envelope sent;
};

static Transfer begin_send(Comm *comm, const void *bytes, size_t size, int to, int tag) {
    assert(comm->size > 1);
    COMMUNICATING;
    return (Transfer){.comm = comm,
                      .pending = channel_send(comm, comm->channel->messages, bytes, size, to, tag),
                      .is_send = true,
                      .sent = {to, tag, size}};
}

static Transfer begin_receive(Comm *comm, void *bytes, size_t capacity, int from, int tag) {
    assert(comm->size > 1);
    COMMUNICATING;
    MPI_Comm route = comm->channel->messages;
    return (Transfer){.comm = comm,
                      .pending = channel_receive(comm, route, bytes, capacity, from, tag)};
}

static Envelope complete(Transfer *transfer) {
    channel_wait(transfer->comm, &transfer->pending, 1);
    if (transfer->is_send)
        return transfer->sent;
    const MPI_Status *status = &transfer->pending.status;
    MPI_Count size;
    MPI_Get_elements_x(status, MPI_BYTE, &size);
    return (Envelope){status->MPI_SOURCE, status->MPI_TAG, (size_t)size};
}

void comm_send(Comm *comm, const void *bytes, size_t size, int to, int tag) {
    Transfer transfer = begin_send(comm, bytes, size, to, tag);
    complete(&transfer);
}

Envelope comm_receive(Comm *comm, void *bytes, size_t capacity, int from, int tag) {
    Transfer transfer = begin_receive(comm, bytes, capacity, from, tag);
    return complete(&transfer);
}

static Transfer *put_in_background(Transfer begun) {
    Transfer *transfer = must_have(malloc(sizeof *transfer));
    *transfer = begun;
    if (!transfer_is_done(transfer)) {
        transfer->has_courier = true;
        courier_add(1);
    }
    return transfer;
}

Transfer *comm_start_send(Comm *comm, const void *bytes, size_t size, int to, int tag) {
    return put_in_background(begin_send(comm, bytes, size, to, tag));
}

Transfer *comm_start_receive(Comm *comm, void *bytes, size_t capacity, int from, int tag) {
    return put_in_background(begin_receive(comm, bytes, capacity, from, tag));
}

static void release_courier(Transfer *transfer) {
    if (transfer->has_courier)
        courier_add(-1);
    transfer->has_courier = false;
}

bool transfer_is_done(Transfer *transfer) {
    bool is_done = channel_test(transfer->comm, &transfer->pending);
    if (is_done)
        release_courier(transfer);
    return is_done;
}

Envelope transfer_finish(Transfer *transfer) {
    release_courier(transfer);
    Envelope envelope = complete(transfer);
    free(transfer);
    return envelope;
}

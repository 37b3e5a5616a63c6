// Collectives that bring all ranks to one value or one outcome.
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "comm/channel.h"

// Each call to MPI stays within an int, and is short enough to count as a sign of life.
enum { CALL_BYTES = 16 << 20 };

void comm_broadcast(Comm *comm, void *bytes, size_t size, int root) {
    if (comm->size == 1)
        return;
    COMMUNICATING;
    for (size_t done = 0; done < size; done += CALL_BYTES) {
        MPI_Request request;
        channel_complete(comm,
                         MPI_Ibcast((char *)bytes + done, (int)MIN(size - done, CALL_BYTES),
                                    MPI_BYTE, root, comm->channel->collectives, &request),
                         &request);
    }
    if (comm->rank == root)
        activity_count_sent(size * (size_t)(comm->size - 1));
}

// Turns the bits of doubles into integers of the same order, and back. MPI's maximum of doubles
// gives ranks different answers for NaN and for zeros of both signs. Here NaN wins.
static void flip_order(double *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        int64_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        bits ^= bits < 0 ? INT64_MAX : 0;
        memcpy(&values[i], &bits, sizeof bits);
    }
}

void comm_max(Comm *comm, double *values, size_t count) {
    if (comm->size == 1)
        return;
    COMMUNICATING;
    for (size_t i = 0; i < count; i++)
        values[i] = isnan(values[i]) ? NAN : values[i];
    flip_order(values, count);
    size_t most = CALL_BYTES / sizeof *values;
    for (size_t done = 0; done < count; done += most) {
        MPI_Request request;
        channel_complete(comm,
                         MPI_Iallreduce(MPI_IN_PLACE, values + done, (int)MIN(count - done, most),
                                        MPI_INT64_T, MPI_MAX, comm->channel->collectives, &request),
                         &request);
    }
    flip_order(values, count);
    activity_count_sent(count * sizeof *values);
}

Error *comm_agree(Comm *comm, Error *error) {
    if (comm->size == 1)
        return error;
    double ranks_from_first = error ? comm->size - comm->rank : 0;
    comm_max(comm, &ranks_from_first, 1);
    if (ranks_from_first == 0)
        return error;

    SCOPED_ARENA(arena);
    int first = comm->size - (int)ranks_from_first;
    bool is_first = error && comm->rank == first;
    size_t heading[] = {is_first ? error->status : 0, is_first ? strlen(error->message) : 0};
    comm_broadcast(comm, heading, sizeof heading, first);
    char *message = is_first ? error->message : arena_alloc(&arena, heading[1] + 1, 1);
    comm_broadcast(comm, message, heading[1], first);
    double differs = !error || strcmp(error->message, message) != 0;
    comm_max(comm, &differs, 1);

    Error *agreed = error_with_status((ExitStatus)heading[0], "%s", message);
    error_free(error);
    const Member *culprit = &comm->channel->members[first];
    return differs ? error_wrap(agreed, "rank %d on %s", culprit->world_rank, culprit->host.text)
                   : agreed;
}

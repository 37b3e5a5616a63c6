// Bulk collectives, by direct exchange between each pair of ranks. MPI's own reductions promise no
// order of summation, lack bf16, and take temporaries as large as the array.
#include "comm/shares.h"
#include "base/floats.h"

#include <string.h>

#include "base/numbers.h"
#include "comm/channel.h"

enum {
    COPIED_PIECE_BYTES = 1 << 20,
    SUMMED_PIECE_BYTES = 256 << 10, // from all peers together
    LEAST_PIECE_BYTES = 32 << 10,   // from one peer
    ROUND_BYTES = 8 << 20,      // under way at once, and so all the extra memory that a sum takes
    SMALL_SUM_BYTES = 32 << 10, // over all ranks; up to here one exchange beats two
    BLOCK = 512                 // values that are summed at a time
};

static float bf16_widen(uint16_t value) {
    return float_of((int32_t)((uint32_t)value << 16));
}

// To the nearest, ties to even. A sum of bf16 values that is NaN has no low bits, so it stays NaN.
static uint16_t bf16_narrow(float value) {
    uint32_t bits = (uint32_t)bits_of(value);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

// One run of values from each rank: this rank's is `own`, and rank r's lies at `others + r * step`.
typedef struct {
    char *own;
    const char *others;
    size_t step;
} Terms;

static const void *term(const Comm *comm, Terms terms, int rank) {
    return rank == comm->rank ? terms.own : terms.others + (size_t)rank * terms.step;
}

static void sum_f32(const Comm *comm, Terms terms, int count) {
    float partial[BLOCK];
    const float *sums = term(comm, terms, 0);
    for (int rank = 1; rank < comm->size; rank++) {
        const float *values = term(comm, terms, rank);
        float *results = rank == comm->size - 1 ? (float *)terms.own : partial;
#pragma omp simd
        for (int i = 0; i < count; i++)
            results[i] = sums[i] + values[i];
        sums = results;
    }
}

static void sum_f64(const Comm *comm, Terms terms, int count) {
    for (int i = 0; i < count; i++) {
        double sum = 0;
        for (int rank = 0; rank < comm->size; rank++)
            sum += ((const double *)term(comm, terms, rank))[i];
        ((double *)terms.own)[i] = sum;
    }
}

static void sum_bf16(const Comm *comm, Terms terms, int count) {
    float sums[BLOCK] = {0};
    for (int rank = 0; rank < comm->size; rank++) {
        const uint16_t *values = term(comm, terms, rank);
        for (int i = 0; i < count; i++)
            sums[i] += bf16_widen(values[i]);
    }
    for (int i = 0; i < count; i++)
        ((uint16_t *)terms.own)[i] = bf16_narrow(sums[i]);
}

static void sum_terms(const Comm *comm, Terms terms, int64_t size, Element element) {
    int item_size = (int)element_size(element);
    for (int64_t left = size / item_size; left > 0; left -= BLOCK) {
        int count = (int)MIN(left, BLOCK);
        if (element == ELEMENT_F32)
            sum_f32(comm, terms, count);
        else if (element == ELEMENT_F64)
            sum_f64(comm, terms, count);
        else
            sum_bf16(comm, terms, count);
        terms.own += count * item_size;
        terms.others += count * item_size;
    }
}

// An array's shares, in bytes, and the pieces in which they travel.
typedef struct {
    Comm *comm;
    char *bytes;
    Span *shares;
    int64_t piece_size, pieces;
    int64_t round;             // the pieces that are offered to each peer at once
    Pending *sends, *receives; // of one round
} Exchange;

static Exchange exchange_new(Arena *arena, Comm *comm, void *items, size_t item_size,
                             const int64_t *starts, int piece_bytes) {
    int peers = comm->size - 1;
    Exchange exchange = {.comm = comm,
                         .bytes = items,
                         .shares = ARENA_NEW(arena, Span, comm->size),
                         .piece_size = MAX(piece_bytes / peers / 64 * 64, LEAST_PIECE_BYTES)};
    for (int rank = 0; rank < comm->size; rank++) {
        int64_t size = (starts[rank + 1] - starts[rank]) * (int64_t)item_size;
        exchange.shares[rank] = (Span){starts[rank] * (int64_t)item_size, size};
        exchange.pieces = MAX(exchange.pieces, divide_up(size, exchange.piece_size));
    }
    exchange.round = MIN(exchange.pieces, MAX(2, ROUND_BYTES / exchange.piece_size / peers));
    exchange.sends = ARENA_NEW(arena, Pending, exchange.round * peers);
    exchange.receives = ARENA_NEW(arena, Pending, exchange.round * peers);
    return exchange;
}

static int64_t *even_starts(Arena *arena, const Comm *comm, size_t count) {
    int64_t *starts = ARENA_NEW(arena, int64_t, comm->size + 1);
    for (int rank = 0; rank <= comm->size; rank++)
        starts[rank] = span_share((int64_t)count, comm->size, rank).first;
    return starts;
}

// Empty past the end of a short share.
static Span piece_of(const Exchange *exchange, int rank, int64_t piece) {
    Span share = exchange->shares[rank];
    int64_t skipped = MIN(piece * exchange->piece_size, share.count);
    return (Span){share.first + skipped, MIN(exchange->piece_size, share.count - skipped)};
}

// Each rank goes round from its neighbour, so that they do not all turn to rank 0 first.
static int peer_at(const Comm *comm, int distance) {
    return (comm->rank + distance + comm->size) % comm->size;
}

static Pending send_piece(const Exchange *exchange, Span piece, int to) {
    Comm *comm = exchange->comm;
    if (piece.count == 0)
        return (Pending){.request = MPI_REQUEST_NULL};
    return channel_send(comm, comm->channel->collectives, exchange->bytes + piece.first,
                        (size_t)piece.count, to, 0);
}

// Sends each peer pieces of its own share, or else of this rank's. Over shared memory it then
// fetches the whole round at its own pace, even while this thread is off its core.
static int offer_round(const Exchange *exchange, int64_t first, bool of_their_shares) {
    const Comm *comm = exchange->comm;
    int count = 0;
    for (int64_t piece = first; piece < MIN(first + exchange->round, exchange->pieces); piece++)
        for (int distance = 1; distance < comm->size; distance++) {
            int peer = peer_at(comm, distance), owner = of_their_shares ? peer : comm->rank;
            exchange->sends[count++] = send_piece(exchange, piece_of(exchange, owner, piece), peer);
        }
    return count;
}

static Pending receive_piece(Comm *comm, char *bytes, int64_t size, int from) {
    if (size == 0)
        return (Pending){.request = MPI_REQUEST_NULL};
    return channel_receive(comm, comm->channel->collectives, bytes, (size_t)size, from, 0);
}

// All of a round is asked for at once, and only after the offer. Otherwise one rank's requests
// queue behind its own data, and a slow link runs in one direction at a time.
void shares_reduce(Comm *comm, void *values, size_t count, Element element) {
    COMMUNICATING;
    SCOPED_ARENA(arena);
    Exchange exchange = exchange_new(&arena, comm, values, element_size(element),
                                     even_starts(&arena, comm, count), SUMMED_PIECE_BYTES);
    int peers = comm->size - 1;
    size_t step = (size_t)exchange.piece_size, inbox_size = step * (size_t)comm->size;
    char *inboxes = channel_scratch(comm, (size_t)exchange.round * inbox_size);
    for (int64_t first = 0; first < exchange.pieces; first += exchange.round) {
        int transfers = offer_round(&exchange, first, true);
        for (int i = 0; i < transfers; i++) {
            int peer = peer_at(comm, -1 - i % peers);
            exchange.receives[i] =
                receive_piece(comm, inboxes + i / peers * inbox_size + peer * step,
                              piece_of(&exchange, comm->rank, first + i / peers).count, peer);
        }
        for (int i = 0; i < transfers / peers; i++) {
            channel_wait(comm, exchange.receives + i * peers, peers);
            Span own = piece_of(&exchange, comm->rank, first + i);
            Terms terms = {exchange.bytes + own.first, inboxes + i * inbox_size, step};
            sum_terms(comm, terms, own.count, element);
        }
        channel_wait(comm, exchange.sends, transfers);
    }
}

void comm_all_gather(Comm *comm, void *items, size_t item_size, const int64_t *starts) {
    if (comm->size == 1)
        return;
    COMMUNICATING;
    SCOPED_ARENA(arena);
    Exchange exchange = exchange_new(&arena, comm, items, item_size, starts, COPIED_PIECE_BYTES);
    int peers = comm->size - 1;
    for (int64_t first = 0; first < exchange.pieces; first += exchange.round) {
        int count = offer_round(&exchange, first, false);
        for (int i = 0; i < count; i++) {
            int peer = peer_at(comm, -1 - i % peers);
            Span theirs = piece_of(&exchange, peer, first + i / peers);
            exchange.receives[i] =
                receive_piece(comm, exchange.bytes + theirs.first, theirs.count, peer);
        }
        channel_wait(comm, exchange.receives, count);
        channel_wait(comm, exchange.sends, count);
    }
}

void comm_gather_each(Comm *comm, void *items, size_t item_size) {
    SCOPED_ARENA(arena);
    comm_all_gather(comm, items, item_size, even_starts(&arena, comm, (size_t)comm->size));
}

void shares_gather(Comm *comm, void *values, size_t count, Element element) {
    SCOPED_ARENA(arena);
    comm_all_gather(comm, values, element_size(element), even_starts(&arena, comm, count));
}

void comm_sum(Comm *comm, void *values, size_t count, Element element) {
    if (comm->size == 1 || count == 0)
        return;
    COMMUNICATING;
    size_t size = count * element_size(element);
    if (size * (size_t)comm->size > SMALL_SUM_BYTES) {
        shares_reduce(comm, values, count, element);
        shares_gather(comm, values, count, element);
        return;
    }
    char *all = channel_scratch(comm, SMALL_SUM_BYTES);
    MPI_Request request;
    channel_complete(comm,
                     MPI_Iallgather(values, (int)size, MPI_BYTE, all, (int)size, MPI_BYTE,
                                    comm->channel->collectives, &request),
                     &request);
    activity_count_sent(size * (size_t)(comm->size - 1));
    sum_terms(comm, (Terms){values, all, size}, (int64_t)size, element);
}

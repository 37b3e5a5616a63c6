#include "data/epoch_order.h"

#include <stdlib.h>
#include <string.h>

static int by_frames_a_sample(const void *left, const void *right) {
    const Block *a = left, *b = right;
    int64_t difference = (int64_t)b->frames * a->samples - (int64_t)a->frames * b->samples;
    return (difference > 0) - (difference < 0);
}

// No chunk holds more than the blocks that need the most frames a sample, and one at either end.
static int64_t bound_frames(const Blocks *blocks, int64_t samples) {
    SCOPED_ARENA(scratch);
    Block *sorted = arena_copy(&scratch, blocks->items, (size_t)blocks->count * sizeof(Block));
    qsort(sorted, (size_t)blocks->count, sizeof(Block), by_frames_a_sample);
    int64_t all = 0, bound = 2 * ((int64_t)blocks->longest_span + blocks->selection.context);
    for (int64_t i = 0; i < blocks->count; i++) {
        all += sorted[i].frames;
        bound += samples > 0 ? sorted[i].frames : 0;
        samples -= sorted[i].samples;
    }
    return MIN(bound, all);
}

EpochOrder epoch_order_new(Arena *arena, const Blocks *blocks, int chunk, int bunch, bool shuffled,
                           uint64_t seed) {
    EpochOrder order = {.blocks = blocks, .bunch = bunch, .shuffled = shuffled, .seed = seed};
    order.bunches = divide_up(blocks->samples, bunch);
    order.chunks = blocks->samples <= chunk ? 1 : divide_up(order.bunches, MAX(chunk / bunch, 1));
    order.most_samples = MIN(divide_up(order.bunches, order.chunks) * bunch, blocks->samples);
    order.most_frames = bound_frames(blocks, order.most_samples);
    order.most_pieces = MIN(order.most_samples, blocks->count);
    order.epoch = -1;
    order.block_order = ARENA_NEW(arena, int64_t, blocks->count);
    order.sample_starts = ARENA_NEW(arena, int64_t, blocks->count + 1);
    return order;
}

Span epoch_order_bunches(const EpochOrder *order, int64_t chunk) {
    return span_share(order->bunches, order->chunks, chunk);
}

int64_t epoch_order_chunk_of(const EpochOrder *order, int64_t bunch) {
    int64_t size = order->bunches / order->chunks, longer = order->bunches % order->chunks;
    return bunch < longer * (size + 1) ? bunch / (size + 1) : (bunch - longer) / size;
}

// Where item `item` goes in Fisher and Yates's shuffle, done inside out: from 0 to `item`.
static int64_t shuffled_place(uint64_t key, int64_t item) {
    return (int64_t)(((unsigned __int128)random_key(key, (uint64_t)item) * (item + 1)) >> 64);
}

static uint64_t epoch_key(const EpochOrder *order, RandomUse use, int epoch) {
    return random_key(random_key(order->seed, use), (uint64_t)epoch);
}

static void order_blocks(EpochOrder *order, int epoch) {
    uint64_t key = epoch_key(order, RANDOM_BLOCK_ORDER, epoch);
    bool shuffled = order->shuffled && order->chunks > 1;
    for (int64_t i = 0; i < order->blocks->count; i++) {
        int64_t place = shuffled ? shuffled_place(key, i) : i;
        order->block_order[i] = order->block_order[place];
        order->block_order[place] = i;
    }
    for (int64_t i = 0; i < order->blocks->count; i++)
        order->sample_starts[i + 1] =
            order->sample_starts[i] + order->blocks->items[order->block_order[i]].samples;
    order->epoch = epoch;
}

int64_t epoch_order_pieces(EpochOrder *order, int epoch, int64_t chunk, Piece *pieces) {
    if (order->epoch != epoch)
        order_blocks(order, epoch);
    const int64_t *starts = order->sample_starts;
    Span bunches = epoch_order_bunches(order, chunk);
    int64_t first = bunches.first * order->bunch;
    int64_t end = MIN(first + bunches.count * order->bunch, order->blocks->samples);
    int64_t count = 0, frames = 0;
    for (int64_t place = run_holding(starts, order->blocks->count, first); starts[place] < end;
         place++) {
        const Block *block = &order->blocks->items[order->block_order[place]];
        int64_t from = MAX(first, starts[place]), to = MIN(end, starts[place + 1]);
        pieces[count++] = (Piece){block, {from - starts[place], to - from}, frames, from - first};
        frames += block->frames;
    }
    pieces[count] = (Piece){.first_frame = frames, .first_sample = end - first};
    return count;
}

void epoch_order_shuffle(const EpochOrder *order, int epoch, int64_t chunk, const Sample *from,
                         Sample *to, int64_t count) {
    uint64_t key = random_key(epoch_key(order, RANDOM_SAMPLE_ORDER, epoch), (uint64_t)chunk);
    for (int64_t i = 0; i < count; i++) {
        int64_t place = order->shuffled ? shuffled_place(key, i) : i;
        to[i] = to[place];
        to[place] = from[i];
    }
}

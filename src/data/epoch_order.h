// Which samples go into which chunk. An epoch lays the blocks end to end in an order of its own,
// and cuts that line into chunks of whole bunches and nearly equal size.
#pragma once

#include "data/blocks.h"

typedef struct {
    const Blocks *blocks;
    int bunch;
    bool shuffled;
    uint64_t seed;
    int64_t bunches, chunks;
    int64_t most_samples, most_frames, most_pieces; // in any chunk of any epoch

    int epoch; // that the two arrays are for
    int64_t *block_order;
    int64_t *sample_starts; // of each block in that order, and the end
} EpochOrder;

// A block, or the part of it that falls in a chunk.
typedef struct {
    const Block *block;
    Span samples;                      // of the block
    int64_t first_frame, first_sample; // in the chunk
} Piece;

EpochOrder epoch_order_new(Arena *arena, const Blocks *blocks, int chunk, int bunch, bool shuffled,
                           uint64_t seed);

Span epoch_order_bunches(const EpochOrder *order, int64_t chunk);
int64_t epoch_order_chunk_of(const EpochOrder *order, int64_t bunch);

// Returns how many pieces there are. One more is written, whose places are the chunk's sizes.
int64_t epoch_order_pieces(EpochOrder *order, int epoch, int64_t chunk, Piece *pieces);

// Puts the samples of a chunk into training order.
void epoch_order_shuffle(const EpochOrder *order, int epoch, int64_t chunk, const Sample *from,
                         Sample *to, int64_t count);

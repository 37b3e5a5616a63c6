// A selection, cut into short runs of neighbouring frames. A block is what is read at once, and a
// chunk is drawn from blocks all over the data.
#pragma once

#include "data/coding.h"
#include "data/selection.h"

typedef struct {
    int64_t first_frame, first_window;
    int32_t span;    // frames that may become samples
    int32_t samples; // never 0
    int32_t frames;  // that the windows of those samples touch; only these are held
} Block;

typedef struct {
    Selection selection;
    Block *items;
    int64_t count, samples;
    int longest_span;
} Blocks;

// `chunk` is the number of samples that will be held at a time.
Error *blocks_cut(Arena *arena, const Selection *selection, int chunk, Blocks *blocks) MUST_CHECK;

// One thread's room to read in.
typedef struct BlockReader BlockReader;
BlockReader *block_reader_new(Arena *arena, const Blocks *blocks, const Coding *coding);

// Reads and checks the block's frames, and lists its samples, counted from the start of `into`.
// `into` has targets if the data set does, and weights if it or the coding does.
Error *block_read(BlockReader *reader, const Block *block, FrameArrays into,
                  const Sample **samples) MUST_CHECK;

// What a format supplies to be written, and the writer as it sees it.
#pragma once

#include "data/part.h"

struct Writer {
    Arena *arena;
    WriterRequest request;
    const struct Sink *sink;
    bool is_copy; // of the source, as against values computed from it
    // Only a copy has labels, which follow the values. They are whole numbers, except in a table.
    int label_width;
    OutputFile *file;
    FILE *stream;
    // Each row of a source without sentences counts as one.
    int64_t sentences, sentence, row;
    struct IdReader *id_reader;
    const char **ids;  // of this row, one for each of the source's id names
    int32_t row_class; // under a class column
    void *state;       // the sink's own
};

typedef struct Sink {
    char delimiter; // of a table, which keeps names and text too; 0 for other formats
    bool keeps_sentences, keeps_keys, keeps_images;
    bool mixes_labels; // with values, in one file
    Error *(*begin)(Writer *writer);
    // Called for empty sentences too. May be NULL, as may `end`.
    Error *(*begin_sentence)(Writer *writer, int64_t frames);
    Error *(*put_row)(Writer *writer, const float *values, const float *labels);
    void (*end)(Writer *writer);
} Sink;

// The format that a request asks for. `own`, which may be NULL, is for standard output.
Error *writer_format(const char *path, const char *name, const Format *own,
                     const Format **format) MUST_CHECK;

// As writer_open and writer_put, for a copy of the source, which may have labels.
Error *writer_open_copy(Arena *arena, const WriterRequest *request, int label_width,
                        Writer **writer) MUST_CHECK;
Error *writer_put_copy(Writer *writer, const float *values, const float *labels,
                       const int32_t *classes, int64_t rows) MUST_CHECK;

// Opens the output alone, for a caller that writes to `stream` itself, and commits it.
Error *writer_open_stream(Arena *arena, const WriterRequest *request, Writer **opened) MUST_CHECK;
Error *writer_commit(Writer *writer) MUST_CHECK;

int64_t writer_sentence_start(const Writer *writer, int64_t sentence);

// The key of the sentence being written, or NULL.
const char *writer_key(const Writer *writer);

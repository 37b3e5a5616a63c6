// PFile, of QuickNet and DNNTK: a text header, then for each frame its sentence, its number, its
// features and its labels as 4-byte words, then the first row of each sentence.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/numbers.h"
#include "data/io/cache.h"
#include "data/sink.h"

enum { WORD = 4, MAX_HEADER_BYTES = 1 << 24, STEP_BYTES = 1 << 16 };
static const char MAGIC[] = "-pfile_header";

// Offsets are in bytes from the start of the file.
typedef struct {
    int64_t sentences, frames, features, labels, first_feature, first_label, columns;
    int64_t data, index; // -1 without an index
} Header;

// The number after `field` on the line that starts with `key`, or right after `key`.
static int64_t header_number(const char *text, const char *key, const char *field,
                             int64_t otherwise) {
    size_t length = strlen(key);
    while (strncmp(text, key, length) != 0 || text[length] != ' ') {
        if (!(text = strchr(text, '\n')))
            return otherwise;
        text++;
    }
    if (field) {
        length = strlen(field);
        if (!(text = memmem(text, strcspn(text, "\n"), field, length)))
            return otherwise;
    }
    char *end;
    int64_t value = strtoll(text + length, &end, 10);
    return end == text + length || value < 0 || value > INT64_MAX / 8 ? -1 : value;
}

// Whether a -format such as "ddfffd" or "2d3fd", if there is one, agrees with the counts.
static bool format_agrees(const char *text, const Header *header) {
    const char *at = strstr(text, "\n-format ");
    if (!at)
        return true;
    int64_t column = 0, floats_end = header->first_feature + header->features;
    for (at += strlen("\n-format "); *at > ' '; at++) {
        int64_t repeat = *at >= '0' && *at <= '9' ? strtoll(at, (char **)&at, 10) : 1;
        if (repeat > header->columns - column || (*at != 'f' && *at != 'd'))
            return false;
        bool is_inside = column >= header->first_feature && column + repeat <= floats_end;
        bool is_outside = column >= floats_end || column + repeat <= header->first_feature;
        if (repeat && !(*at == 'f' ? is_inside : is_outside))
            return false;
        column += repeat;
    }
    return column == header->columns;
}

static Error *read_header(const Blob *blob, Header *header) {
    SCOPED_ARENA(scratch);
    char start[64] = {0};
    TRY(blob_read(blob, 0, start, (size_t)MIN(blob->size, (int64_t)sizeof start - 1)));
    int64_t size = header_number(start, MAGIC, " size ", -1);
    if (size < 0 || size > MAX_HEADER_BYTES)
        return error_new("%s does not start with a PFile header", blob->name);
    TRY(blob_expect(blob, 0, size, 1, "its header"));
    char *text = ARENA_NEW(&scratch, char, size + 1);
    TRY(blob_read(blob, 0, text, (size_t)size));

    Header h = {.sentences = header_number(text, "-num_sentences", NULL, -1),
                .frames = header_number(text, "-num_frames", NULL, -1),
                .features = header_number(text, "-num_features", NULL, 0),
                .labels = header_number(text, "-num_labels", NULL, 0),
                .first_feature = header_number(text, "-first_feature_column", NULL, 2)};
    h.first_label = header_number(text, "-first_label_column", NULL, h.first_feature + h.features);
    h.columns = header_number(text, "-data", " ncol ", 2 + h.features + h.labels);
    h.first_feature = h.features ? h.first_feature : 2;
    h.first_label = h.labels ? h.first_label : h.first_feature + h.features;
    int64_t data = header_number(text, "-data", " offset ", 0);
    int64_t index = header_number(text, "-sent_table_data", " offset ", -1);
    if (h.sentences < 0 || h.frames < 0)
        return error_new("%s: the header lacks -num_sentences or -num_frames", blob->name);
    if (h.features < 0 || h.labels < 0 || data < 0 || h.first_feature < 2 ||
        h.first_label < h.first_feature + h.features || h.first_label + h.labels > h.columns ||
        header_number(text, "-data", " nrow ", h.frames) != h.frames || !format_agrees(text, &h))
        return error_new("%s: the counts in the header contradict one another", blob->name);
    if (h.columns > MAX_WIDTH)
        return error_new("%s has %s columns; the limit is %s", blob->name,
                         text_count(h.columns).text, text_count(MAX_WIDTH).text);
    h.data = size + data * WORD;
    h.index = index < 0 ? -1 : size + index * WORD;
    *header = h;
    return blob_expect(blob, h.data, h.frames, h.columns * WORD, "its frames");
}

// GMTK writes little-endian files. Counts read the wrong way round are almost always huge.
static Error *find_byte_order(const Blob *blob, const Header *header, bool *is_big_endian) {
    uint8_t words[2 * WORD];
    *is_big_endian = true;
    if (header->index >= 0) {
        TRY(blob_read(blob, header->index + header->sentences * WORD, words, WORD));
        *is_big_endian = (int64_t)bytes_to_integer(words, WORD, true) == header->frames;
        if (*is_big_endian != ((int64_t)bytes_to_integer(words, WORD, false) == header->frames))
            return NULL;
    }
    *is_big_endian = true;
    if (header->frames < 2)
        return NULL;
    // The second row is frame 1, or starts sentence 1.
    TRY(blob_read(blob, header->data + header->columns * WORD, words, sizeof words));
    const uint8_t *word = bytes_to_integer(words + WORD, WORD, true) ? words + WORD : words;
    *is_big_endian = bytes_to_integer(word, WORD, true) <= bytes_to_integer(word, WORD, false);
    return NULL;
}

static Error *read_index(const Blob *blob, const Header *header, bool is_big_endian,
                         int64_t *starts) {
    uint8_t words[STEP_BYTES];
    for (int64_t i = 0; i <= header->sentences; i++) {
        int64_t place = i * WORD % STEP_BYTES;
        if (place == 0)
            TRY(blob_read(blob, header->index + i * WORD, words,
                          (size_t)MIN(STEP_BYTES, (header->sentences + 1 - i) * WORD)));
        starts[i] = (int64_t)bytes_to_integer(words + place, WORD, is_big_endian);
        if ((i ? starts[i] < starts[i - 1] : starts[i] != 0) ||
            (i == header->sentences && starts[i] != header->frames))
            return error_new("%s: the sentence index is damaged at sentence %" PRId64, blob->name,
                             i);
    }
    return NULL;
}

static Error *scan_for_index(const Storage *storage, const Blob *blob, const Header *header,
                             bool is_big_endian, int64_t *starts) {
    uint8_t rows[STEP_BYTES];
    int64_t step = header->columns * WORD, most = MAX(1, STEP_BYTES / step), next = 0;
    for (int64_t frame = 0; frame < header->frames; frame++) {
        if (frame % most == 0) {
            TRY(storage_poll(storage));
            TRY(blob_read(blob, header->data + frame * step, rows,
                          (size_t)((MIN(most, header->frames - frame) - 1) * step + WORD)));
        }
        int64_t sentence =
            (int64_t)bytes_to_integer(rows + frame % most * step, WORD, is_big_endian);
        if (sentence < next - 1 || sentence >= header->sentences)
            return error_new("%s: row %" PRId64 " belongs to sentence %" PRId64
                             ", which is out of order",
                             blob->name, frame, sentence);
        while (next <= sentence)
            starts[next++] = frame;
    }
    while (next <= header->sentences)
        starts[next++] = header->frames;
    return NULL;
}

// Of several label columns, `label` picks one by its number.
static Error *pick_label(const PartSet *set, Part *part) {
    TextList picks = set->request->label_columns;
    int64_t column = 1;
    if (!set->needs_targets || part->label_width < 2)
        return NULL;
    if (!picks.count && set->request->targets != TARGETS_CLASSES)
        return NULL;
    if (picks.count > 1 || (picks.count && !text_to_integer(picks.items[0], &column)) ||
        column < 1 || column > part->label_width)
        return error_usage("%s has %d label columns; set `label` under [data] to a number from 1 "
                           "to %d",
                           part->source->name, part->label_width, part->label_width);
    if (!picks.count && part == set->parts)
        log_warning("%s has %d label columns; using the first (`label = 2` under [data] picks the "
                    "second)",
                    part->source->name, part->label_width);
    part->label_width = 1;
    part->labels = grid_slice(part->labels, 0, (int)column - 1, 1);
    return NULL;
}

static Error *open_pfile(PartSet *set, Part *part) {
    const Blob *blob;
    Header header = {0};
    TRY(cache_unpack(set->storage, part->source, &blob));
    TRY(read_header(blob, &header));
    if (header.index >= 0)
        TRY(blob_expect(blob, header.index, header.sentences + 1, WORD, "its sentence index"));
    else if (header.sentences > blob->size / WORD)
        return error_new("%s is too short for %s sentences", blob->name,
                         text_count(header.sentences).text);
    Grid row = {.blob = blob, .offset = header.data, .step = header.columns * WORD};
    TRY(find_byte_order(blob, &header, &row.is_big_endian));

    part->frames = header.frames;
    part->sentences = header.sentences;
    part->starts = ARENA_NEW(set->arena, int64_t, header.sentences + 1);
    part->width = (int)header.features;
    part->label_width = (int)header.labels;
    part->values = grid_slice(row, 0, (int)header.first_feature, part->width);
    part->labels = grid_slice(row, 0, (int)header.first_label, part->label_width);
    part->labels.type = NUMBER_I32;
    TRY(pick_label(set, part));
    return header.index >= 0
               ? read_index(blob, &header, row.is_big_endian, part->starts)
               : scan_for_index(set->storage, blob, &header, row.is_big_endian, part->starts);
}

static void put_word(FILE *stream, uint32_t word) {
    word = __builtin_bswap32(word);
    fwrite_unlocked(&word, WORD, 1, stream);
}

static Error *begin_pfile(Writer *writer) {
    enum { HEADER_BYTES = 32768, MOST_SPELLED = 30000 };
    int64_t frames = writer->request.source->frames, sentences = writer->sentences;
    int features = writer->request.width, labels = writer->label_width;
    int columns = 2 + features + labels;
    if (frames > UINT32_MAX)
        return error_new("%s: a PFile holds at most %s frames", writer->request.path,
                         text_count(UINT32_MAX).text);
    char *format = arena_format(writer->arena, "2d%df%dd", features, labels);
    if (columns <= MOST_SPELLED) {
        format = memset(ARENA_NEW(writer->arena, char, columns + 1), 'd', (size_t)columns);
        memset(format + 2, 'f', (size_t)features);
    }
    char *header = ARENA_NEW(writer->arena, char, HEADER_BYTES);
    snprintf(header, HEADER_BYTES,
             "%s version 0 size %d\n-num_sentences %" PRId64 "\n-num_frames %" PRId64 "\n"
             "-first_feature_column 2\n-num_features %d\n-first_label_column %d\n-num_labels %d\n"
             "-format %s\n-data size %" PRId64 " offset 0 ndim 2 nrow %" PRId64 " ncol %d\n"
             "-sent_table_data size %" PRId64 " offset %" PRId64 " ndim 1\n-end\n",
             MAGIC, HEADER_BYTES, sentences, frames, features, 2 + features, labels, format,
             frames * columns, frames, columns, sentences + 1, frames * columns);
    fwrite(header, 1, HEADER_BYTES, writer->stream);
    writer->state = ARENA_NEW(writer->arena, uint32_t, columns);
    return NULL;
}

static Error *put_pfile_row(Writer *writer, const float *values, const float *labels) {
    uint32_t *words = writer->state;
    int features = writer->request.width, columns = 2 + features + writer->label_width;
    words[0] = (uint32_t)writer->sentence;
    words[1] = (uint32_t)(writer->row - writer_sentence_start(writer, writer->sentence));
    if (features)
        memcpy(words + 2, values, (size_t)features * WORD);
    for (int i = 0; i < writer->label_width; i++)
        words[2 + features + i] = (uint32_t)(int32_t)labels[i];
    for (int i = 0; i < columns; i++)
        words[i] = __builtin_bswap32(words[i]);
    fwrite_unlocked(words, WORD, (size_t)columns, writer->stream);
    return NULL;
}

static void end_pfile(Writer *writer) {
    for (int64_t i = 0; i <= writer->sentences; i++)
        put_word(writer->stream, (uint32_t)writer_sentence_start(writer, i));
}

static const Sink pfile_sink = {.keeps_sentences = true,
                                .mixes_labels = true,
                                .begin = begin_pfile,
                                .put_row = put_pfile_row,
                                .end = end_pfile};

static bool recognises_pfile(const Head *head) {
    return strncmp(head->bytes, MAGIC, strlen(MAGIC)) == 0;
}

const Format pfile_format = {.name = "pfile",
                             .endings = ".pfile .pf",
                             .recognises = recognises_pfile,
                             .open = open_pfile,
                             .sink = &pfile_sink};

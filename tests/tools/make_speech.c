// make_speech FEATURES LABELS SENTENCES FRAMES WIDTH CLASSES [sorted]
// Writes two PFiles of made-up frames that lie around a centre for each class, so that a network
// can learn them. Sentences have about FRAMES frames. With "sorted" the classes come one after
// another.
#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "math/random.h"

enum { HEADER_SIZE = 32768, FRAMES_A_LABEL = 4 };

typedef struct {
    int sentences, frames, width, classes;
    bool sorted;
} Corpus;

static void put_word(FILE *file, uint32_t word) {
    word = htobe32(word);
    fwrite_unlocked(&word, sizeof word, 1, file);
}

static int length_of(Corpus corpus, int sentence) {
    return corpus.frames / 2 + 1 + (int)(random_bits(1, sentence) % (uint32_t)corpus.frames);
}

static void put_header(FILE *file, Corpus corpus, int features, int labels) {
    int64_t frames = 0, columns = 2 + features + labels;
    for (int i = 0; i < corpus.sentences; i++)
        frames += length_of(corpus, i);
    char header[HEADER_SIZE] = {0};
    snprintf(header, sizeof header,
             "-pfile_header version 0 size %d\n-num_sentences %d\n-num_frames %" PRId64 "\n"
             "-first_feature_column 2\n-num_features %d\n-first_label_column %d\n-num_labels %d\n"
             "-format 2d%d%s\n-data size %" PRId64 " offset 0 ndim 2 nrow %" PRId64 " ncol %" PRId64
             "\n-sent_table_data size %d offset %" PRId64 " ndim 1\n-end\n",
             HEADER_SIZE, corpus.sentences, frames, features, 2 + features, labels,
             features + labels, features ? "f" : "d", frames * columns, frames, columns,
             corpus.sentences + 1, frames * columns);
    fwrite(header, 1, sizeof header, file);
}

static bool write_file(const char *path, Corpus corpus, int features, int labels) {
    FILE *file = fopen(path, "w");
    if (!file)
        return false;
    put_header(file, corpus, features, labels);
    for (int sentence = 0; sentence < corpus.sentences; sentence++) {
        uint64_t key = random_key(2, sentence);
        for (int frame = 0; frame < length_of(corpus, sentence); frame++) {
            uint32_t label = corpus.sorted
                                 ? (int64_t)sentence * corpus.classes / corpus.sentences
                                 : random_bits(key, frame / FRAMES_A_LABEL) % corpus.classes;
            uint64_t centre = random_key(3, label), noise = random_key(key, frame);
            put_word(file, sentence);
            put_word(file, frame);
            for (int i = 0; i < features; i++) {
                float value = 5 + 2 * random_uniform(centre, i) + 2 * random_uniform(noise, i);
                uint32_t bits;
                memcpy(&bits, &value, sizeof bits);
                put_word(file, bits);
            }
            if (labels)
                put_word(file, label);
        }
    }
    for (int sentence = 0, first = 0; sentence <= corpus.sentences; sentence++) {
        put_word(file, first);
        first += length_of(corpus, sentence);
    }
    return fclose(file) == 0;
}

int main(int argc, char **argv) {
    if (argc < 7) {
        fputs("usage: make_speech FEATURES LABELS SENTENCES FRAMES WIDTH CLASSES [sorted]\n",
              stderr);
        return 2;
    }
    Corpus corpus = {atoi(argv[3]), atoi(argv[4]), atoi(argv[5]), atoi(argv[6]), argc > 7};
    return !(write_file(argv[1], corpus, corpus.width, 0) && write_file(argv[2], corpus, 0, 1));
}

// The samples that an epoch delivers, against a plain enumeration, for random data and settings.
#include "support/data_files.h"

#include <string.h>

#include "cpu/cpu.h"
#include "data/loader.h"
#include "data/scan.h"

enum { MOST_SENTENCES = 40, MOST_FRAMES = 2000, CLASSES = 5, TRIALS = 150 };

// A frame's one feature is its number, and its label that number mod CLASSES.
typedef struct {
    Settings settings;
    int sentences, starts[MOST_SENTENCES + 1], sentence_of[MOST_FRAMES];
    Dataset *dataset;
    Backend *backend;
} Trial;

static int draw(uint64_t *key, int least, int most) {
    *key = random_key(*key, 0);
    return least + (int)(*key % (uint64_t)(most - least + 1));
}

static void make_data(Arena *arena, uint64_t *key, Trial *trial) {
    FILE *features = fopen("fea.ark", "w"), *labels = fopen("ali.txt", "w");
    trial->sentences = draw(key, 8, MOST_SENTENCES);
    for (int sentence = 0, frame = 0; sentence < trial->sentences; sentence++) {
        int end = trial->starts[sentence + 1] = frame + draw(key, 1, MOST_FRAMES / MOST_SENTENCES);
        fprintf(features, "u%d [", sentence);
        fprintf(labels, "u%d", sentence);
        for (; frame < end; frame++) {
            fprintf(features, "\n %d", frame);
            fprintf(labels, " %d", frame % CLASSES);
            trial->sentence_of[frame] = sentence;
        }
        fputs(" ]\n", features);
        fputs("\n", labels);
    }
    fclose(features);
    fclose(labels);
    trial->dataset = opened(arena, request_for(arena, "fea.ark", "ali.txt", TARGETS_CLASSES));
    succeeds(cpu_backend_open(arena, PRECISION_FP32, 1, &trial->backend));
}

static void make_settings(uint64_t *key, Trial *trial) {
    static int discarded[] = {1, 3};
    DataSettings *data = &trial->settings.data;
    *data = (DataSettings){.context = draw(key, 1, 6), .edges = draw(key, 0, 1)};
    data->keep_every = draw(key, 0, 2) ? 1 : draw(key, 2, 9);
    data->keep_remainder = draw(key, 0, data->keep_every - 1);
    data->discard_labels.items = discarded;
    data->discard_labels.count = draw(key, 0, 2);
    data->discard_probability = 1;
    data->chunk = draw(key, 1, 600);
    if (draw(key, 0, 1))
        data->valid_range = (Span){draw(key, 0, 4), draw(key, 1, 3)};
    trial->settings.train.bunch = draw(key, 1, 70);
}

static int enumerate(const Trial *trial, bool *is_sample) {
    const DataSettings *data = &trial->settings.data;
    int count = 0, before = (data->context - 1) / 2, after = data->context - 1 - before;
    for (int frame = 0, window = 0; frame < trial->starts[trial->sentences]; frame++) {
        int sentence = trial->sentence_of[frame], label = frame % CLASSES;
        bool is_full = frame - before >= trial->starts[sentence] &&
                       frame + after < trial->starts[sentence + 1];
        bool is_held = sentence >= data->valid_range.first &&
                       sentence < data->valid_range.first + data->valid_range.count;
        if (is_held || (data->edges == EDGES_DROP && !is_full))
            continue;
        is_sample[frame] = window++ % data->keep_every == data->keep_remainder &&
                           !(label == 1 && data->discard_labels.count > 0) &&
                           !(label == 3 && data->discard_labels.count > 1);
        count += is_sample[frame];
    }
    return count;
}

static int checked_frame(const Trial *trial, const ChunkView *chunk, Sample sample) {
    int frame = (int)chunk->features[sample.frame], context = trial->settings.data.context;
    const int *sentence = &trial->starts[trial->sentence_of[frame]];
    assert_int_equal(chunk->targets[sample.frame], frame % CLASSES);
    for (int place = 0; place < context; place++)
        assert_int_equal(chunk->features[window_frame(sample, context, place)],
                         MIN(MAX(frame - (context - 1) / 2 + place, sentence[0]), sentence[1] - 1));
    return frame;
}

// Lists the frames from this bunch on, and returns where the list ends.
static int read_epoch(const Trial *trial, Loader *loader, int epoch, int first_bunch, int *order) {
    int bunch_size = trial->settings.train.bunch, count = first_bunch * bunch_size;
    for (int64_t bunch = first_bunch; bunch < loader_bunches(loader); bunch++) {
        const Chunk *chunk;
        succeeds(loader_get(loader, epoch, bunch, &chunk));
        Span samples = chunk_samples(chunk, (Span){bunch, 1});
        assert_true(chunk->samples <= MAX(trial->settings.data.chunk, bunch_size));
        assert_true(samples.count == bunch_size || bunch == loader_bunches(loader) - 1);
        for (int i = 0; i < samples.count; i++)
            order[count++] =
                checked_frame(trial, &chunk->host, chunk->host.samples[samples.first + i]);
    }
    return count;
}

static Loader *loader_for(Arena *arena, const Trial *trial, const Blocks *blocks) {
    LoaderRequest request = {blocks,
                             {.targets = TARGETS_CLASSES, .classes = CLASSES},
                             trial->settings.data.chunk,
                             trial->settings.train.bunch,
                             .shuffled = true,
                             .seed = 5,
                             .last_epoch = 1};
    Loader *loader;
    succeeds(loader_open(arena, comm_alone(arena), trial->backend, &request, &loader));
    return loader;
}

static void check_trial(const Trial *trial) {
    SCOPED_ARENA(arena);
    bool is_sample[MOST_FRAMES] = {0};
    int count = enumerate(trial, is_sample), orders[3][MOST_FRAMES] = {0};
    Selection selection;
    Blocks *blocks = ARENA_NEW(&arena, Blocks, 1);
    succeeds(selection_for_training(&trial->settings, trial->dataset, trial->dataset, &selection));
    succeeds(blocks_cut(&arena, &selection, trial->settings.data.chunk, blocks));
    assert_int_equal(blocks->samples, count);
    if (!count)
        return;
    Loader *loader = loader_for(&arena, trial, blocks);
    for (int epoch = 0; epoch < 2; epoch++) {
        bool seen[MOST_FRAMES] = {0};
        assert_int_equal(read_epoch(trial, loader, epoch, 0, orders[epoch]), count);
        for (int i = 0; i < count; i++)
            seen[orders[epoch][i]] = true;
        assert_memory_equal(seen, is_sample, sizeof seen);
    }
    if (count > 20)
        assert_memory_not_equal(orders[0], orders[1], count * sizeof(int));

    int middle = (int)loader_bunches(loader) / 2, skipped = middle * trial->settings.train.bunch;
    read_epoch(trial, loader_for(&arena, trial, blocks), 1, middle, orders[2]);
    assert_memory_equal(orders[1] + skipped, orders[2] + skipped, (count - skipped) * sizeof(int));
}

static void each_sample_comes_once_in_a_new_order_that_a_resume_repeats(void **state) {
    uint64_t key = 1;
    Trial trial = {0};
    for (int i = 0; i < TRIALS; i++) {
        if (i % 30 == 0)
            make_data(*state, &key, &trial);
        make_settings(&key, &trial);
        check_trial(&trial);
    }
}

static void valid_fraction_splits_whole_sentences_exactly_and_ignores_the_seed(void **state) {
    uint64_t key = 2;
    Trial trial = {0};
    make_data(*state, &key, &trial);
    trial.settings.data = (DataSettings){.context = 1, .keep_every = 1, .valid_fraction = 0.25};
    Selection parts[2];
    succeeds(selection_for_training(&trial.settings, trial.dataset, trial.dataset, &parts[0]));
    trial.settings.train.seed = 99;
    succeeds(selection_for_validation(&trial.settings, trial.dataset, &parts[1]));
    int held = 0;
    for (int i = 0; i < trial.sentences; i++) {
        Span frames = {trial.starts[i], trial.starts[i + 1] - trial.starts[i]};
        Sample samples[MOST_FRAMES];
        int trained = selection_samples(&parts[0], frames, NULL, &(int64_t){0}, samples);
        int validated = selection_samples(&parts[1], frames, NULL, &(int64_t){0}, samples);
        assert_int_equal(trained + validated, frames.count);
        assert_true(!trained || !validated);
        held += validated > 0;
    }
    assert_int_equal(held, lround(trial.sentences * 0.25));
}

static void a_scan_keeps_a_small_spread_around_a_large_mean_and_leaves_gaps_out(void **state) {
    Arena *arena = *state;
    put_text("t.csv", "big,gappy,flat,y\n16000001,2,7,0\n16000003,,7,1\n16000001,6,7,1\n"
                      "16000003,,7,1\n");
    Selection all =
        selection_of_all(opened(arena, request_for(arena, "t.csv", "", TARGETS_CLASSES)), 1);
    Blocks blocks;
    Scan scan;
    succeeds(blocks_cut(arena, &all, 100, &blocks));
    ScanRequest request = {&blocks, .coding = {.targets = TARGETS_CLASSES, .classes = 2}};
    succeeds(scan_run(arena, comm_alone(arena), &request, &scan));
    float mean[3], scale[3];
    scan_moments(scan.features, 3, 3, mean, scale);
    assert_memory_equal(mean, ((float[]){16000002, 4, 7}), sizeof mean);
    assert_memory_equal(scale, ((float[]){1, 0.5f, 1}), sizeof scale);
    assert_memory_equal(scan.class_counts, ((double[]){1, 3}), 2 * sizeof(double));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_TEST(each_sample_comes_once_in_a_new_order_that_a_resume_repeats),
        FOLDER_TEST(valid_fraction_splits_whole_sentences_exactly_and_ignores_the_seed),
        FOLDER_TEST(a_scan_keeps_a_small_spread_around_a_large_mean_and_leaves_gaps_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

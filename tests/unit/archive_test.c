#include "support/data_files.h"

#include <string.h>

#include "math/random.h"
#include "model/archive.h"

static Error *open_verified(Arena *arena, const char *path, Archive **archive) {
    TRY(archive_open(arena, path, archive));
    return archive_verify(*archive);
}

static TensorList sample_tensors(Arena *arena, uint64_t key) {
    TensorList list = {0};
    Tensor matrix = {"m", TENSOR_F32, 1 + (int)(random_bits(key, 0) % 9),
                     .cols = 1 + (int)(random_bits(key, 1) % 9)};
    float *values = ARENA_NEW(arena, float, tensor_size(&matrix));
    for (int i = 0; i < tensor_size(&matrix); i++)
        values[i] = random_uniform(key, 2 + i) - 0.5f;
    matrix.values = values;
    ARENA_PUSH(arena, list.items, list.count, matrix);
    tensors_add_number(arena, &list, "third", 1.0 / 3);
    tensors_add_text(arena, &list, "word", "\xc3\xa9t\xc3\xa9");
    return list;
}

static void what_is_written_reads_back(void **state) {
    for (uint64_t seed = 0; seed < 10; seed++) {
        TensorList list = sample_tensors(*state, random_key(seed, 0));
        int count = (int)tensor_size(list.items);
        Archive *archive;
        float *values;
        double number;
        char *text;
        succeeds(archive_save("a", list));
        succeeds(open_verified(*state, "a", &archive));
        succeeds(archive_read_vector(*state, archive, "m", count, &values));
        succeeds(archive_read_number(archive, "third", &number));
        succeeds(archive_read_text(*state, archive, "word", &text));
        assert_memory_equal(values, list.items->values, count * sizeof(float));
        assert_true(number == 1.0 / 3);
        assert_string_equal(text, "\xc3\xa9t\xc3\xa9");
    }
}

static void a_change_to_any_byte_is_noticed(void **state) {
    char *bytes;
    size_t size;
    succeeds(archive_save("a", sample_tensors(*state, 1)));
    succeeds(file_read(*state, "a", SIZE_MAX, &bytes, &size));
    for (size_t i = 0; i < size; i++) {
        SCOPED_ARENA(scratch);
        Archive *archive;
        bytes[i] ^= 0x10;
        put_bytes("b", bytes, size);
        bytes[i] ^= 0x10;
        // A grown matrix may swallow the checksum, so readers of our own files insist on one.
        Error *error = open_verified(&scratch, "b", &archive);
        fails_with(error ? error : archive_read_number(archive, "checksum", &(double){0}), "b ");
    }
}

static void big_endian_and_double_matrices_are_read(void **state) {
    // 1.5 as a big-endian float, -2 as a big-endian double, and 0.25 as a little-endian double.
    static const char bytes[] = "\0\0\3\xf2\0\0\0\1\0\0\0\1\0\0\0\0\0\0\0\2a\0\x3f\xc0\0\0"
                                "\0\0\3\xe8\0\0\0\1\0\0\0\1\0\0\0\0\0\0\0\2b\0\xc0\0\0\0\0\0\0\0"
                                "\0\0\0\0\1\0\0\0\1\0\0\0\0\0\0\0\2\0\0\0c\0\0\0\0\0\0\0\xd0\x3f";
    Archive *archive;
    float values[3];
    put_bytes("a", bytes, sizeof bytes - 1);
    succeeds(open_verified(*state, "a", &archive));
    assert_int_equal(archive->tensors.count, 3);
    for (int i = 0; i < 3; i++)
        succeeds(archive_read(archive, &archive->tensors.items[i], 0, 1, &values[i]));
    assert_memory_equal(values, ((float[]){1.5f, -2, 0.25f}), sizeof values);
}

static void weights_that_are_not_finite_never_replace_a_file(void **state) {
    char *text;
    put_text("a", "older");
    Tensor bad = {"weights12", TENSOR_F32, 1, 2, .values = (float[]){1, NAN}};
    fails_with(archive_save("a", (TensorList){&bad, 1}),
               "weights12 has values that are not finite");
    succeeds(file_read(*state, "a", SIZE_MAX, &text, NULL));
    assert_string_equal(text, "older");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_TEST(what_is_written_reads_back),
        FOLDER_TEST(a_change_to_any_byte_is_noticed),
        FOLDER_TEST(big_endian_and_double_matrices_are_read),
        FOLDER_TEST(weights_that_are_not_finite_never_replace_a_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

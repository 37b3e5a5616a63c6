#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "optim/schedule.h"

enum { BUNCHES = 10 };

static void assert_rate(const TrainSettings *train, const ScheduleState *state, int epoch,
                        int bunch, double expected) {
    assert_float_equal(schedule_rate(train, state, epoch, bunch, BUNCHES), expected, 1e-6);
}

static void rates_follow_their_curves(void **unused) {
    (void)unused;
    ScheduleState state = schedule_start();
    TrainSettings train = {.epochs = 4, .learning_rate = 2, .decay = 0.1, .decay_every = 2};
    assert_rate(&train, &state, 3, 9, 2);
    train.schedule = SCHEDULE_STEP;
    assert_rate(&train, &state, 1, 9, 2);
    assert_rate(&train, &state, 2, 0, 0.2);
    train.schedule = SCHEDULE_EXPONENTIAL;
    assert_rate(&train, &state, 2, 5, 0.02);
    train.schedule = SCHEDULE_COSINE;
    assert_rate(&train, &state, 0, 0, 2);
    assert_rate(&train, &state, 1, 0, 1.7071068);
    assert_rate(&train, &state, 2, 0, 1);
}

static void warm_up_rises_to_the_full_rate_and_then_the_cosine_starts(void **unused) {
    (void)unused;
    ScheduleState state = schedule_start();
    TrainSettings train = {
        .epochs = 3, .learning_rate = 2, .schedule = SCHEDULE_COSINE, .warmup = 1};
    assert_rate(&train, &state, 0, 0, 0.2);
    assert_rate(&train, &state, 0, 9, 2);
    assert_rate(&train, &state, 1, 0, 2);
    assert_rate(&train, &state, 2, 0, 1);
}

static void newbob_halves_each_epoch_after_a_stall_and_then_ends(void **unused) {
    (void)unused;
    ScheduleState state = schedule_start();
    TrainSettings train = {
        .learning_rate = 8, .schedule = SCHEDULE_NEWBOB, .decay = 0.5, .newbob_threshold = 0.01};
    const double losses[] = {2, 1, 0.995, 0.9, 0.897}, next_rates[] = {8, 8, 4, 2, 1};
    for (int epoch = 0; epoch < COUNT_OF(losses); epoch++) {
        assert_null(schedule_judge(&train, &state, epoch, losses[epoch]));
        assert_rate(&train, &state, epoch + 1, 0, next_rates[epoch]);
    }
    assert_non_null(schedule_judge(&train, &state, 5, 0.8969));
    assert_true(state.finished);
}

static void patience_counts_from_the_best_epoch(void **unused) {
    (void)unused;
    ScheduleState state = schedule_start();
    TrainSettings train = {.patience = 2};
    const double losses[] = {3, 4, 2, 2.5};
    for (int epoch = 0; epoch < COUNT_OF(losses); epoch++)
        assert_null(schedule_judge(&train, &state, epoch, losses[epoch]));
    assert_non_null(schedule_judge(&train, &state, 4, 2));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rates_follow_their_curves),
        cmocka_unit_test(warm_up_rises_to_the_full_rate_and_then_the_cosine_starts),
        cmocka_unit_test(newbob_halves_each_epoch_after_a_stall_and_then_ends),
        cmocka_unit_test(patience_counts_from_the_best_epoch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

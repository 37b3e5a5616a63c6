// Rounds of the parameter servers' dispatcher, on a pretend clock.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/numbers.h"
#include "math/random.h"
#include "parallel/dispatcher.h"

enum { MOST_GROUPS = 8, MOST_BUNCHES = 400 };

// Returns how long the round took, having checked that it applied a prefix of the bunches, each
// once. It is wound up after `pushes`.
static double run_round(Dispatcher *dispatcher, const double *step_seconds, int bunches,
                        int pushes) {
    int times_applied[MOST_BUNCHES] = {0};
    double due[MOST_GROUPS] = {0}, now = 0;
    dispatcher_begin(dispatcher, bunches);
    for (;;) {
        for (int group; (group = dispatcher_assign(dispatcher)) >= 0;)
            due[group] = now + step_seconds[group];
        int first = -1;
        for (int group = 0; group < dispatcher->group_count; group++)
            if (dispatcher->groups[group].bunch != NO_BUNCH &&
                (first < 0 || due[group] < due[first]))
                first = group;
        if (first < 0)
            break;
        now = due[first];
        int64_t bunch = dispatcher->groups[first].bunch;
        times_applied[bunch] += dispatcher_accept(dispatcher, first);
        assert_true(dispatcher->returned_count <= 2 * dispatcher->group_count);
        if (--pushes == 0)
            dispatcher->end = dispatcher->next;
    }
    assert_true(dispatcher->applied > 0 && dispatcher->applied == dispatcher->end);
    for (int bunch = 0; bunch < bunches; bunch++)
        assert_int_equal(times_applied[bunch], bunch < dispatcher->applied);
    return now;
}

static void every_bunch_is_applied_once(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 300; seed++) {
        SCOPED_ARENA(arena);
        Dispatcher dispatcher = dispatcher_new(&arena, 1 + (int)(seed % MOST_GROUPS));
        for (uint64_t round = 0; round < 3; round++) {
            uint64_t key = random_key(seed, round);
            double seconds[MOST_GROUPS];
            for (int group = 0; group < MOST_GROUPS; group++)
                seconds[group] = pow(30, random_uniform(key, (uint32_t)group));
            run_round(&dispatcher, seconds, 1 + (int)(random_bits(key, 100) % 100),
                      (int)(random_bits(key, 101) % 150));
        }
    }
}

static void equal_groups_and_a_lone_one_lose_nothing(void **state) {
    (void)state;
    for (int groups = 1; groups <= 4; groups *= 2) {
        SCOPED_ARENA(arena);
        Dispatcher dispatcher = dispatcher_new(&arena, groups);
        assert_true(run_round(&dispatcher, (double[]){1, 1, 1, 1}, 400, 0) == 400.0 / groups);
        assert_int_equal(dispatcher.dropped, 0);
    }
}

static void a_slow_group_costs_only_its_own_share(void **state) {
    (void)state;
    SCOPED_ARENA(arena);
    Dispatcher dispatcher = dispatcher_new(&arena, 4);
    assert_true(run_round(&dispatcher, (double[]){1, 4, 1, 1}, 300, 0) <= 101);
    assert_true(dispatcher.dropped >= 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_bunch_is_applied_once),
                                       cmocka_unit_test(equal_groups_and_a_lone_one_lose_nothing),
                                       cmocka_unit_test(a_slow_group_costs_only_its_own_share)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

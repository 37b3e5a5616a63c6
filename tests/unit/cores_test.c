#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "device/cores.h"

// A folder that stands for a machine's /proc and /sys.
static char root[32];

static int make_root(void **state) {
    (void)state;
    strcpy(root, "/tmp/cores-XXXXXX");
    return mkdtemp(root) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int remove_root(void **state) {
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, const char *text) {
    SCOPED_ARENA(arena);
    const char *path = arena_format(&arena, "%s/%s", root, name);
    assert_null(file_make_folders(file_folder(&arena, path)));
    assert_null(file_write(path, text, strlen(text)));
}

static CoreClaim claim_of(int first, int count) {
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    for (int processor = first; processor < first + count; processor++)
        CPU_SET(processor, &allowed);
    return cores_claim(root, &allowed);
}

static int share_alone(int processors) {
    CoreClaim claim = claim_of(0, processors);
    return cores_share(&claim, 1, 0);
}

static void ranks_share_only_the_cores_they_have_in_common(void **state) {
    (void)state;
    CoreClaim claims[] = {claim_of(0, 9), claim_of(0, 9), claim_of(0, 9), claim_of(9, 5)};
    assert_int_equal(cores_share(claims, 2, 1), 4);
    assert_int_equal(cores_share(claims, 4, 0), 3);
    assert_int_equal(cores_share(claims, 4, 3), 5);

    CoreClaim overlapping[] = {claim_of(0, 8), claim_of(4, 4)};
    assert_int_equal(cores_share(overlapping, 2, 0), 6);
    assert_int_equal(cores_share(overlapping, 2, 1), 2);

    CoreClaim crowded[] = {claim_of(0, 1), claim_of(0, 1)};
    assert_int_equal(cores_share(crowded, 2, 0), 1);
}

static void other_machines_take_nothing(void **state) {
    (void)state;
    put("proc/sys/kernel/random/boot_id", "one\n");
    CoreClaim claims[2] = {claim_of(0, 8)};
    put("proc/sys/kernel/random/boot_id", "another\n");
    claims[1] = claim_of(0, 8);
    assert_int_equal(cores_share(claims, 2, 0), 8);
}

static void hardware_threads_of_a_core_count_once(void **state) {
    (void)state;
    put("sys/devices/system/cpu/cpu2/topology/thread_siblings_list", "0,2\n");
    put("sys/devices/system/cpu/cpu3/topology/thread_siblings_list", "1,3\n");
    assert_int_equal(share_alone(4), 2);
    CoreClaim siblings[] = {claim_of(0, 2), claim_of(2, 2)};
    assert_int_equal(cores_share(siblings, 2, 1), 1);
}

static void the_tightest_unified_quota_is_shared(void **state) {
    (void)state;
    put("proc/self/mounts", "none /sys/fs/cgroup cgroup2 rw 0 0\n");
    put("proc/self/cgroup", "0::/job/first\n");
    put("sys/fs/cgroup/job/first/cpu.max", "max 100000\n");
    assert_int_equal(share_alone(16), 16);
    put("sys/fs/cgroup/job/cpu.max", "650000 100000\n");
    assert_int_equal(share_alone(16), 6);
    assert_int_equal(share_alone(4), 4);

    CoreClaim claims[2] = {claim_of(0, 16)};
    put("proc/self/cgroup", "0::/job/second\n");
    claims[1] = claim_of(16, 16);
    assert_int_equal(cores_share(claims, 2, 0), 3);
}

static void a_container_sees_its_version_1_quota_at_the_top(void **state) {
    (void)state;
    put("proc/self/mounts", "cgroup /sys/fs/cgroup/cpu,cpuacct cgroup rw,cpu,cpuacct 0 0\n");
    put("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1234\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(share_alone(16), 16);
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "150000\n");
    assert_int_equal(share_alone(16), 3);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_root, remove_root)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(ranks_share_only_the_cores_they_have_in_common),
        TEST(other_machines_take_nothing),
        TEST(hardware_threads_of_a_core_count_once),
        TEST(the_tightest_unified_quota_is_shared),
        TEST(a_container_sees_its_version_1_quota_at_the_top),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

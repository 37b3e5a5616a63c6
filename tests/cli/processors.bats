#!/usr/bin/env bats
# The CPU back end picks its products by the processor. oneDNN can be told that it has an older one.
load helpers

# passes_up_to INSTRUCTIONS FLAG UNIT_TEST: FLAG is their name in /proc/cpuinfo.
passes_up_to() {
    grep -qw "$2" /proc/cpuinfo || skip "the processor has no $2"
    DNNL_MAX_CPU_ISA=$1 run -0 "$TEST_TOOLS/../unit/$3"
}

@test "the products of AVX2 conform" {
    grep -qw -e avx512f -e avx_vnni /proc/cpuinfo || skip "the other tests use them"
    passes_up_to AVX2 avx2 conformance_test
}

@test "integers are exact on AVX-VNNI" {
    passes_up_to AVX2_VNNI avx_vnni cpu_test
}

@test "fast keeps to fp32 on AVX-512 without VNNI, where integers would saturate" {
    grep -qw avx512bw /proc/cpuinfo || skip "the processor has no AVX-512"
    enter_empty_folder
    make_speech_job
    DNNL_MAX_CPU_ISA=AVX512_CORE run -0 dnntrain check net.ini \
        --set=train.{precision=fast,device=cpu}
    [[ $output =~ oneDNN\ [0-9.]+,\ fp32 ]]
}

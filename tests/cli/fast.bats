#!/usr/bin/env bats
# Training in integers on the CPU.
load parallel

setup() {
    enter_empty_folder
    make_parallel_jobs
    "$TEST_TOOLS/make_speech" fea.pfile lab.pfile 30 30 6 5
    sed 's/^bunch.*/bunch = 70/; /^chunk/d; s/fp32/fast/; s/9-11/27-29/' common - >wide.ini <<END
device = cpu
[layer first]
type = conv
filters = 67
kernel = 1
activation = tanh
[layer c]
type = conv
filters = 49
kernel = 3
padding = same
activation = gelu
[layer d]
type = dense
units = 53
activation = tanh
END
    run -0 dnntrain check wide.ini
    [[ $output != *'oneDNN '?.*', fp32'* ]] || skip "the processor has no quick integers"
    [ "$(grep -c ' int8$' <<<"$output")" = 2 ]
}

@test "fast resumes to the same bytes" {
    for settings in '1 train.threads=3' '1 train.optimizer=sgd' 2 '2 net.split=units' \
        '2 parallel.mode=average'; do
        read -ra words <<<"$settings"
        rm -rf whole parts stopped
        resumes_exactly "${words[0]}" wide "${words[@]:1}"
    done
}

@test "fast takes nearly the steps of fp32, in every way of sharing" {
    reference wide train.{optimizer=sgd,precision=fp32}
    for settings in 1 2 '2 net.split=units' '2 layer.d.rank=1' '2 parallel.mode=server'; do
        read -ra words <<<"$settings"
        rm -rf many
        train "${words[0]}" wide many/net train.optimizer=sgd "${words[@]:1}"
        weights_agree many/net.0.wts one/net.0.wts start/net.0.wts 0.05
        run ! weights_agree many/net.0.wts one/net.0.wts start/net.0.wts 1e-4
    done
}

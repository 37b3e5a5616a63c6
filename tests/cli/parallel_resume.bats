# Every way to share the work stops, saves and resumes.
load parallel

setup() {
    enter_empty_folder
    make_parallel_jobs
}

@test "a stopped run goes on with other ranks, split or placed, as if it had not stopped" {
    reference mixed
    stops_at 1 3 mixed many/net
    stops_at 1 2 mixed many/net net.split=units
    stops_at 1 2 mixed many/net layer.d.rank=1
    train 1 mixed many/net net.split=units
    weights_agree many/net.0.wts one/net.0.wts start/net.0.wts 1e-4
    same_figures many/net.metrics.jsonl one/net.metrics.jsonl
}

@test "average resumes exactly from the middle of a block, and sensibly on fewer ranks" {
    local settings=(parallel.{mode=average,block=70,block_momentum=0.5})
    resumes_exactly 3 normed "${settings[@]}"
    train 2 normed stopped/net train.epochs=2 "${settings[@]}"
    last_metric stopped/net.metrics.jsonl \
        "(.valid_loss / $(jq -s '.[1].valid_loss' whole/net.metrics.jsonl) - 1 | fabs) < 0.15"
}

@test "block momentum carries over from one command to the next" {
    train 2 plain whole/net train.epochs=2 parallel.{mode=average,block=30}
    train 2 plain parts/net parallel.{mode=average,block=30}
    train 2 plain parts/net train.epochs=2 parallel.{mode=average,block=30}
    cmp whole/net.1.wts parts/net.1.wts
}

@test "averaging by AdaGrad's sums learns, and on one rank is plain AdaGrad" {
    local adagrad=(train.{optimizer=adagrad,learning_rate=0.1,epochs=4})
    train 1 normed one/net "${adagrad[@]}"
    train 1 normed alone/net "${adagrad[@]}" parallel.{mode=average,averaging=adagrad}
    weights_agree alone/net.3.wts one/net.3.wts - 1e-3
    train 2 normed many/net "${adagrad[@]}" parallel.{mode=average,averaging=adagrad}
    last_metric many/net.metrics.jsonl ".valid_loss < 1.3 * $(jq -s '.[3].valid_loss' one/net.metrics.jsonl)"
}

@test "servers save and load their blocks of the optimizer's sums" {
    resumes_exactly 3 mixed parallel.{mode=server,servers=2}
}

# With a rate of nothing, the loss shows whether every sample was counted exactly once.
@test "a slow worker's pushes are dropped and their bunches redone, also across a stop" {
    sed -i '/^valid_range/d' plain.ini
    local still=(train.{learning_rate=1e-30,bunch=2} data.chunk=1000)
    train 1 plain one/net "${still[@]}"
    # Unpaced, one group may finish the epoch before the other has run.
    PACE=0.02 stops_at 3 4 plain many/net "${still[@]}" parallel.{mode=server,groups=2}
    PACE=0,0,0.2 DNNTRAIN=$TEST_TOOLS/paced run -0 train 4 plain many/net "${still[@]}" \
        parallel.{mode=server,groups=2}
    [[ $output =~ "dropped and redone: "[1-9] ]]
    same_figures many/net.metrics.jsonl one/net.metrics.jsonl
}

@test "a split model trains, saves and loads with no rank holding all of it" {
    sed -i '/^valid_range/d' plain.ini
    local large=('net.hidden=2 * 6000' net.split=units data.train_range=0-0)
    export DNNTRAIN=$TEST_TOOLS/paced
    PEAK=idle train 4 plain small/net net.split=units
    PEAK=peaks train 4 plain net "${large[@]}"
    PEAK=peaks train 4 plain net "${large[@]}" train.epochs=2
    [ "$(stat -c %s net.1.wts)" -gt 144000000 ]
    cat idle peaks
    # Sanitizers keep freed memory.
    grep -q __asan "$DNNTRAIN" || (($(sort -n peaks | tail -n 1) - $(sort -n idle | tail -n 1) < 90))
}

@test "weights and sums that were streamed from two ranks resume on one" {
    local large=('net.hidden=2 * 1900' train.{optimizer=adam,learning_rate=1e-4} data.train_range=0-0)
    reference plain "${large[@]}" train.epochs=2
    train 2 plain many/net "${large[@]}" net.split=units
    train 1 plain many/net "${large[@]}" train.epochs=2
    weights_agree many/net.1.wts one/net.1.wts start/net.1.wts 1e-2
}

# Each way to share the work, across two pretend hosts that have only a network between them.
load ../cli/parallel

HOSTS=$BATS_TEST_DIRNAME/hosts

setup_file() {
    export NETWORK=dnntest$(($$ % 256))
    [ "$(id -u)" != 0 ] || "$HOSTS" up "$NETWORK"
}

teardown_file() {
    [ "$(id -u)" != 0 ] || "$HOSTS" down "$NETWORK"
}

setup() {
    [ "$(id -u)" = 0 ] || skip "skipped: network namespaces need root"
    enter_empty_folder
    make_parallel_jobs
    "$HOSTS" mend "$NETWORK"
}

on_ranks() {
    if [ "$1" = 1 ]; then
        dnntrain "${@:2}"
    else
        timeout 60 "$HOSTS" mpiexec "$NETWORK" -n "$1" "$DNNTRAIN" "${@:2}" </dev/null
    fi
}

bytes_on_the_link() {
    cat "/sys/class/net/$NETWORK-1/statistics/rx_bytes"
}

@test "every synchronous way gives one rank's weights" {
    reference mixed
    matches_one_rank 2 mixed
    grep -q 'rank 1 on host2' many/net.log
    matches_one_rank 3 mixed net.split=units
    matches_one_rank 2 mixed layer.d.rank=1 parallel.pieces=2
    matches_one_rank 3 mixed parallel.{mode=server,groups=1}
    reference plain
    matches_one_rank 2 plain parallel.{mode=average,averaging=plain,block=1}
}

@test "block momentum and asynchronous workers learn" {
    local mode
    for mode in average server; do
        train 4 normed $mode/net train.{epochs=12,learning_rate=0.02} parallel.{mode=$mode,wire=bf16}
        last_metric $mode/net.metrics.jsonl '.valid_accuracy > 0.7'
    done
}

@test "the bytes that the log counts are those that cross the link" {
    local before logged
    before=$(bytes_on_the_link)
    train 2 plain net 'net.hidden=2 * 700'
    logged=$(sed -n 's/.*; \([0-9.]*\) MB sent$/\1/p' net.log)
    jq -e -n "($(bytes_on_the_link) - $before) / 1e6 / $logged | debug | . > 0.98 and . < 1.1"
}

@test "a cut link ends the job with a message, and the last checkpoint resumes" {
    local settings=(train.{epochs=3,checkpoint_every=0.05s} output.save_every=3 parallel.timeout=3s)
    PACE=0.3 DNNTRAIN=$TEST_TOOLS/paced train 2 plain cut/net "${settings[@]}" >said 2>&1 &
    timeout 30 sh -c 'until [ -e cut/net.ckpt ]; do sleep 0.01; done'
    "$HOSTS" cut "$NETWORK"
    if wait $!; then false; fi
    grep 'rank 1 on host2 has not answered rank 0 on host1' said
    [ "$(cat cut/net.status)" = failed ]
    "$HOSTS" mend "$NETWORK"
    run -0 train 2 plain cut/net "${settings[@]}"
    says "from cut/net.ckpt"
    train 2 plain whole/net "${settings[@]}"
    cmp cut/net.2.wts whole/net.2.wts
}

@test "hosts that are started separately join one job" {
    local host command
    reference plain
    UCX_TLS=tcp,self UCX_NET_DEVICES=eth0 timeout 60 "$MPIEXEC" -launcher manual \
        -localhost "$("$HOSTS" address "$NETWORK" 254)" -hosts host1,host2 -n 2 \
        "$DNNTRAIN" plain.ini --set output.prefix=many/net >commands </dev/null &
    timeout 30 sh -c 'until grep -q HYDRA_LAUNCH_END commands; do sleep 0.01; done'
    for host in 1 2; do
        command=$(sed -n "${host}s/^HYDRA_LAUNCH: //p" commands)
        "$HOSTS" enter "$NETWORK" $host sh -c "$command" </dev/null &
    done
    wait
    weights_agree many/net.0.wts one/net.0.wts start/net.0.wts 1e-4
}

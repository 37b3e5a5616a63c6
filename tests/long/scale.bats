#!/usr/bin/env bats
# Memory and bytes read, on large data and long runs. It needs 6 GB of disk.
load ../cli/helpers

setup() {
    enter_empty_folder
    make_speech_job
}

# measured RANKS ARGUMENTS...: sets KILOBYTES, the peak of any rank, and BYTES, read by all ranks.
measured() {
    # A shell's counts include those of the children that it has waited for.
    # shellcheck disable=SC2016
    "$MPIEXEC" -n "$1" sh -c '/usr/bin/time -o peak.$$ -f %M "$@" && cat /proc/$$/io >io.$$' - \
        "$DNNTRAIN" "${@:2}" --quiet </dev/null
    KILOBYTES=$(sort -n peak.* | tail -n 1)
    BYTES=$(awk '$1 == "rchar:" { sum += $2 } END { printf "%.0f", sum }' io.*)
    echo "# ranks $1: peak $KILOBYTES kB, read $BYTES bytes" >&3
    rm peak.* io.*
}

@test "a 5 GB PFile trains in under 300 MB, and an epoch reads it 1.2 times at most" {
    "$TEST_TOOLS/make_speech" fea.pfile lab.pfile 102000 300 39 20
    size=$(($(stat -c %s fea.pfile) + $(stat -c %s lab.pfile)))
    [ "$size" -gt 5000000000 ]
    job=(--set data.context=11 --set data.chunk= --set data.valid_range= --set net.hidden=16
        --set data.valid_fraction=0.05 --set train.bunch=1024)
    measured 1 net.ini 0 "${job[@]}"
    [ "$KILOBYTES" -lt 290000 ]
    measured 2 net.ini 1 "${job[@]}"
    [ "$KILOBYTES" -lt 290000 ]
    [ "$BYTES" -lt $((size * 12 / 10)) ]
}

@test "memory stays flat over 1,000 epochs" {
    measured 1 net.ini --set train.epochs=50 --set output.keep=2 --set output.prefix=short
    short=$KILOBYTES
    measured 1 net.ini --set train.epochs=1000 --set output.keep=2
    [ "$KILOBYTES" -lt $((short + 3000)) ]
}

@test "a first scan that is stopped goes on where it was, and ends as an unbroken one" {
    "$TEST_TOOLS/make_speech" fea.pfile lab.pfile 20000 300 39 20
    job=(net.ini --quiet --set data.chunk= --set net.hidden=none --set train.bunch=4096)
    scanned=-1
    for _ in 1 2; do
        run -75 dnntrain "${job[@]}" --set train.time_limit=0.2s
        [[ $output =~ "stopped "([0-9]+)"% into the first scan" ]]
        [ "${BASH_REMATCH[1]}" -gt "$scanned" ]
        scanned=${BASH_REMATCH[1]}
    done
    dnntrain "${job[@]}"
    dnntrain "${job[@]}" --set output.prefix=whole/net
    cmp {out,whole}/net.0.wts
}

#!/usr/bin/env bats
# Work for the reader and writer threads, for a build with ThreadSanitizer, which fails on a race.
load ../cli/helpers

setup() {
    enter_empty_folder
    make_speech_job
    BUSY=(net.ini --set train.checkpoint_every=0.000001s --set output.keep=2)
}

@test "reading ahead, checkpoints, saves and the report" {
    dnntrain "${BUSY[@]}" --set train.epochs=20
    dnntrain "${BUSY[@]}" --set train.epochs=20 --set data.chunk=5000 --overwrite
    dnntrain predict out/net.19.wts fea.pfile out.npy
}

@test "a stop, and the resume" {
    run -75 dnntrain "${BUSY[@]}" --set train.epochs=100000 --set train.time_limit=3s
    run -75 dnntrain "${BUSY[@]}" --set train.epochs=100000 --set train.time_limit=3s
    says resuming
}

@test "two ranks" {
    on_ranks 2 "${BUSY[@]}" --set train.epochs=5
}

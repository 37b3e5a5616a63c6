#!/usr/bin/env bats
# N, repeated and changed commands, --overwrite, and which files are kept.
load helpers

setup() {
    enter_empty_folder
    make_speech_job
}

# refused TEXT ARGUMENTS...: the command exits 2, names the change, and touches nothing.
refused() {
    local before
    before=$(folder_state out)
    run -2 dnntrain "${@:2}"
    says "$1"
    says --overwrite
    says output.prefix
    [ "$(folder_state out)" = "$before" ]
}

saved_epochs() {
    local files=(out/net.[0-9]*.wts)
    files=("${files[@]#out/net.}")
    echo "${files[@]%.wts}"
}

@test "one seed gives identical files, and another seed does not" {
    dnntrain net.ini 0
    dnntrain net.ini 0 --set output.prefix=again/net
    dnntrain net.ini 0 --set output.prefix=other/net --set train.seed=2
    cmp {out,again}/net.0.wts
    run -1 weights_agree {out,other}/net.0.wts - 0.1
}

@test "three epochs in one run, in three calls, and by extension give identical files" {
    dnntrain net.ini 0 --set train.epochs=3
    for epoch in 0 1 2; do
        dnntrain net.ini $epoch --set output.prefix=calls/net
        dnntrain net.ini --set train.epochs=$((epoch + 1)) --set output.prefix=extended/net
    done
    for folder in calls extended; do
        cmp {out,$folder}/net.2.wts
        cmp {out,$folder}/net.best.wts
        diff <(untimed out/net.metrics.jsonl) <(untimed $folder/net.metrics.jsonl)
    done
}

@test "repeating a loop with a rate for each call changes nothing, even after keep has pruned" {
    loop() {
        for epoch in 0 1 2; do
            dnntrain net.ini $epoch --set train.learning_rate=0.00$((3 - epoch)) \
                --set output.keep=1
        done
    }
    loop
    [ "$(saved_epochs)" = 2 ]
    before=$(folder_state out)
    run -0 loop
    says "already done"
    [ "$(folder_state out)" = "$before" ]
    refused "has epoch 0" net.ini 0
}

@test "repeating a loop with --overwrite goes on, even after keep has pruned" {
    loop() {
        for epoch in "$@"; do
            dnntrain net.ini "$epoch" --overwrite --set output.keep=1
        done
    }
    loop 0 1 2
    before=$(folder_state out)
    loop 0 1 2
    [ "$(folder_state out)" = "$before" ]
}

@test "--overwrite with fewer epochs trains again, even after keep has pruned" {
    dnntrain net.ini 0 --set train.epochs=3 --set output.keep=1
    dnntrain net.ini 0 --overwrite --set output.keep=1
    [ "$(saved_epochs)" = 0 ]
}

@test "a best model that is all that was kept is safe from a changed command" {
    dnntrain net.ini --set train.epochs=3
    rm out/net.[0-9].* out/net.metrics.jsonl
    refused "out/net.best.wts exists, and train.seed" net.ini --set train.seed=2
    refused "out/net.best.wts exists, and train.seed" net.ini 0 --set train.seed=2
    dnntrain net.ini --set train.seed=2 --overwrite
    cmp out/net.{0,best}.wts
}

@test "a changed setting, data file, norm file or init is refused by name" {
    dnntrain net.ini 0 --set output.prefix=start
    dnntrain net.ini 0
    refused "train.bunch was 25 and is now 30" net.ini 0 --set train.bunch=30
    refused "train.bunch" net.ini --set train.bunch=30 --set train.epochs=2
    refused "train.init" net.ini 0 --set train.init=start.0.wts
    printf '\x40\x40' | dd of=fea.pfile bs=1 seek=$((32768 + 8)) conv=notrunc
    refused "the content of the training data has changed" net.ini 0
}

@test "fewer epochs under cosine are a change, but a command that was extended since is done" {
    sed -i 's/^bunch.*/&\nschedule = cosine\nepochs = 4/' net.ini
    STOP_AT=60 DNNTRAIN=$TEST_TOOLS/paced run -75 dnntrain net.ini
    refused "was 4 and is now 3" net.ini --set train.epochs=3
    dnntrain net.ini
    refused "was 4 and is now 3" net.ini 0 --set train.epochs=3
    dnntrain net.ini --set train.epochs=6 --set output.keep=1
    run -0 dnntrain net.ini
    says "already done"
    dnntrain net.ini --set train.epochs=3 --overwrite
    [ "$(saved_epochs)" = "0 1 2" ]
}

@test "ranks, threads, output options and a copy of the data are no change" {
    dnntrain net.ini 0
    cp fea.pfile copy.pfile
    run -0 on_ranks 2 net.ini 0 --set data.train=copy.pfile --set train.threads=1 \
        --set output.save_every=2 --set train.epochs=2
    says "resuming epoch 1"
}

@test "weights that replace those before N are a change" {
    dnntrain net.ini 0
    dnntrain net.ini 1
    dnntrain net.ini 0 --set output.prefix=other --set train.seed=2
    cp other.0.wts out/net.0.wts
    refused "out/net.0.wts has changed" net.ini 1
    run -0 dnntrain net.ini 1 --overwrite
    says "no optimizer state"
}

@test "--overwrite replaces the results from N on, the best model and the metrics too" {
    dnntrain net.ini 0 --set train.epochs=4
    cp out/net.0.wts first.wts
    run -1 cmp first.wts out/net.best.wts
    dnntrain net.ini 1 --overwrite --set train.learning_rate=5
    [ "$(saved_epochs)" = "0 1" ]
    cmp first.wts out/net.0.wts
    cmp first.wts out/net.best.wts
    jq -se 'map(.learning_rate) == [0.01, 5]' out/net.metrics.jsonl
}

@test "--overwrite checks everything before it removes anything" {
    dnntrain net.ini 0
    before=$(folder_state out)
    run -1 dnntrain net.ini 0 --overwrite --set data.train=missing.pfile
    run -1 dnntrain net.ini 0 --overwrite --set "train.init=$FIXTURES/dnntk/init.wts"
    run -2 dnntrain net.ini 0 --overwrite --set train.init=out/net.0.wts
    says "is an input"
    [ "$(folder_state out)" = "$before" ]
}

@test "--overwrite with nothing changed goes on from the saved work" {
    dnntrain net.ini 0 --overwrite --set train.epochs=3
    rm out/net.2.*
    run -0 dnntrain net.ini 0 --overwrite --set train.epochs=3
    says "resuming epoch 2"
}

@test "N needs the weights before it, and a schedule that reaches it" {
    run -1 dnntrain net.ini 3
    says "out/net.2.wts"
    run -2 dnntrain net.ini 3 --set train.schedule=cosine --set train.epochs=3
    says "N cannot be 3"
    run -2 dnntrain net.ini -1
    run -2 dnntrain net.ini 1x
}

@test "a damaged newest epoch is reported and trained again" {
    dnntrain net.ini --set train.epochs=3 --set output.prefix=whole/net
    for file in net.1.wts net.1.state; do
        rm -rf out
        dnntrain net.ini --set train.epochs=2
        printf damage | dd of=out/$file bs=1 seek=1000 conv=notrunc
        run -0 dnntrain net.ini --set train.epochs=3
        says "out/$file is damaged"
        cmp {out,whole}/net.2.wts
    done
}

@test "a damaged epoch costs neither the best model nor the epochs that are trained in its place" {
    dnntrain net.ini --set train.epochs=4 --set output.keep=1
    cp out/net.best.wts best.wts
    printf damage | dd of=out/net.3.state bs=1 seek=1000 conv=notrunc
    dnntrain net.ini --set train.epochs=2 --set output.keep=1
    [ "$(saved_epochs)" = "1 3" ]
    cmp best.wts out/net.best.wts
}

@test "save_every and keep choose the files, and the best model is of any epoch" {
    dnntrain net.ini --set train.epochs=8 --set output.save_every=3
    [ "$(saved_epochs)" = "2 5 7" ]
    dnntrain net.ini --set train.epochs=9 --set output.keep=2
    [ "$(saved_epochs)" = "7 8" ]
    [ ! -e out/net.5.state ]
    lowest=$(jq -s 'map(.valid_loss) | min' out/net.metrics.jsonl)
    dnntrain eval net.ini out/net.best.wts --json | jq -e ".valid_loss == $lowest"
}

@test "a run that ended early stays done" {
    early=(net.ini --set train.epochs=200 --set train.patience=2 --set output.save_every=500)
    run -0 dnntrain "${early[@]}"
    says "ending early"
    jq -se 'map(.valid_loss) | min == .[-3]' out/net.metrics.jsonl
    [ "$(saved_epochs)" = "$(($(wc -l <out/net.metrics.jsonl) - 1))" ]
    next=$(wc -l <out/net.metrics.jsonl)
    run -0 dnntrain "${early[@]}" --set train.epochs=300
    says "already done"
    says "give $next as N"
    dnntrain "${early[@]}" "$next"
    last_metric out/net.metrics.jsonl ".epoch >= $next"
}

@test "a prefix that starts like another's leaves its files alone" {
    dnntrain net.ini --set output.prefix=out/net.1 --set train.epochs=2
    dnntrain net.ini --overwrite --set train.epochs=3 --set output.keep=1
    [ -s out/net.1.0.wts ] && [ -s out/net.1.1.state ]
}

@test "with dropout before a batch norm, the saved model is the one that was trained" {
    sed -i '/^hidden/d' net.ini
    printf '[layer %s]\n%b\n' c 'type = conv\nfilters = 4\ndropout = 0.2' m 'type = batch_norm' \
        d 'units = 9\ndropout = 0.2' n 'type = batch_norm' >>net.ini
    dnntrain net.ini --set train.epochs=2
    dnntrain eval net.ini --json | jq -e ".valid_loss == $(jq -s '.[1].valid_loss' out/net.metrics.jsonl)"
    dnntrain net.ini 0 --set output.prefix=calls/net
    dnntrain net.ini 1 --set output.prefix=calls/net
    cmp {out,calls}/net.1.wts
}

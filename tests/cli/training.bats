#!/usr/bin/env bats
# That networks learn, and what a run writes.
load helpers

setup() {
    enter_empty_folder
    ln -s "$ROOT/data" data
}

@test "the digits demo reaches 96% on held-out rows, and its printed command runs" {
    run -0 --separate-stderr dnntrain "$ROOT/conf/digits.ini" 0 --set "output.prefix=it's \$odd/d"
    last_metric "it's \$odd/d.metrics.jsonl" '.valid_samples == 359 and .valid_accuracy >= 0.96'
    sh -c "${lines[-1]}"
    [ "$(wc -l <"it's \$odd/d.predictions.csv")" = 1798 ]
}

@test "a config with only a file trains a sensible model" {
    printf '[data]\ntrain = data/digits.csv\n[train]\nepochs = 5\n' >least.ini
    dnntrain least.ini
    dnntrain eval least.ini --set data.valid_range=0-1796 --json | jq -e '.valid_accuracy > 0.95'
    [ ! -e least.best.wts ]
}

@test "six sigmoid layers learn with plain SGD and no pretraining" {
    dnntrain "$ROOT/conf/digits.ini" --set 'net.hidden=6 * 96' --set net.activation=sigmoid \
        --set train.optimizer=sgd --set train.learning_rate=0.3 --set train.epochs=8
    last_metric exp/digits.metrics.jsonl '.valid_accuracy > 0.9'
}

@test "a file sorted by label trains well in small chunks" {
    make_speech_job
    "$TEST_TOOLS/make_speech" fea.pfile lab.pfile 400 30 12 20 sorted
    sed -i 's/^valid_range.*/valid_fraction = 0.1/' net.ini
    dnntrain net.ini --set data.chunk=1500 --set net.hidden=64
    last_metric out/net.metrics.jsonl '.valid_accuracy > 0.95'
}

@test "a run writes its files, plain lines, and a metrics line an epoch" {
    make_speech_job
    run -0 dnntrain net.ini 0 --set train.epochs=2
    [[ $output != *$'\r'* ]]
    [ "$(cd out && echo net.*)" = "net.0.state net.0.wts net.1.state net.1.wts net.best.wts net.html net.log net.metrics.jsonl net.status" ]
    [ "$(<out/net.status)" = "done" ]
    grep -q "train.bunch = 25" out/net.log
    frames=$(grep -am1 num_frames fea.pfile | cut -d ' ' -f 2)
    jq -se "map(.epoch) == [0, 1] and all(.samples + .valid_samples == $frames and
        .learning_rate == 0.01 and .seconds > 0 and .samples_per_second > 0) and
        .[1].train_loss < .[0].train_loss" out/net.metrics.jsonl
    run -0 --separate-stderr dnntrain net.ini 2 --quiet
    # shellcheck disable=SC2154
    [ -z "$stderr" ]
}

@test "a terminal gets a progress bar" {
    make_speech_job
    run -0 script -qec "'$DNNTRAIN' net.ini" /dev/null </dev/null
    [[ $output =~ $'\r'"epoch 0 [#"[#\ ]*"] "[0-9]+"%, loss "[0-9.]+", "[0-9,]+" samples/s, ".*" left" ]]
}

@test "a regression is reported and predicted in its own units" {
    awk 'BEGIN { srand(1); print "a,b,price"; for (i = 0; i < 600; i++) { a = rand(); b = rand()
        print a "," b "," 50000.5 + 9000 * a - 4000 * b * b } }' >houses.csv
    printf '[data]\ntrain = houses.csv\nvalid_fraction = 0.2\n[train]\nepochs = 15\nbunch = 16\n' >h.ini
    run -2 dnntrain h.ini
    says squared_error
    dnntrain h.ini --set net.loss=squared_error
    last_metric h.metrics.jsonl '.valid_r2 > 0.99 and .valid_rmse > 1 and .valid_rmse < 300'
    run -2 dnntrain eval h.ini --classes
    [ "$output" = "dnntrain: --classes and --confusion need a model that gives each sample one class" ]
    dnntrain predict h.best.wts houses.csv out.csv
    [ "$(head -n 1 out.csv)" = price ]
    paste -d , houses.csv out.csv | awk -F , 'NR > 1 && ($3 - $4) ^ 2 > 1000 ^ 2 { exit 1 }'
}

@test "init takes all layers or fails, and the matching ones only when asked" {
    make_speech_job
    dnntrain net.ini --set output.prefix=old
    run -1 dnntrain net.ini --set train.init=old.0.wts --set net.outputs=7
    says "layer output needs weights of 9 x 7"
    run -0 dnntrain net.ini --set train.init=old.0.wts --set net.outputs=7 \
        --set train.init_layers=matching --set layer.hidden1.frozen=true
    says "layer output needs weights of 9 x 7, but the file has 9 x 5, so it starts afresh"
    first_layer=$((20 + 10 + 18 * 17 * 4 + 20 + 6 + 17 * 4))
    cmp -n $first_layer old.0.wts out/net.0.wts
    run -1 cmp -n $((first_layer + 100)) old.0.wts out/net.0.wts
}

@test "weights for other classes are not taken silently" {
    printf 'x,y\n1,cat\n2,dog\n' >a.csv
    printf 'x,y\n1,dog\n2,eel\n' >b.csv
    printf '[data]\ntrain = a.csv\n' >t.ini
    dnntrain t.ini 0
    run -1 dnntrain t.ini 1 --set data.train=b.csv
    says 'its class 0 is "cat", but the data has "dog" there'
}

@test "the shipped recipes and templates are valid" {
    for config in "$ROOT"/conf/*.ini; do
        run dnntrain check "$config" --set data.train=none
        [ "$status" = 1 ]
        says "none"
    done
}

@test "OpenMP's binding does not crowd the threads onto one core" {
    local setting job masks
    make_speech_job
    for setting in OMP_PROC_BIND=true OMP_PLACES=cores GOMP_CPU_AFFINITY=0; do
        rm -rf out
        env "$setting" "$DNNTRAIN" net.ini --quiet --set=net.hidden=300,300 \
            --set=train.{epochs=1000000,threads=2,time_limit=60s} >/dev/null 2>&1 3>&- &
        job=$!
        timeout 60 sh -c 'until [ -s out/net.metrics.jsonl ]; do sleep 0.02; done'
        masks=$(grep -sh Cpus_allowed_list /proc/$job/task/*/status | sort -u)
        kill -KILL $job
        wait $job || true
        [ "$masks" = "$(grep Cpus_allowed_list /proc/self/status)" ]
    done
}

# What the tests of the ways to share work have in common.
# shellcheck source=helpers.bash
source "$(dirname "${BASH_SOURCE[0]}")/helpers.bash"

# Writes the data and three configs. An epoch is ten steps, of which the last is short, and no size
# divides by 2, 3 or 4. `mixed` has every kind of layer but batch norm, which `normed` has.
make_parallel_jobs() {
    "$TEST_TOOLS/make_speech" fea.pfile lab.pfile 12 30 6 5
    cat >common <<END
[data]
train = fea.pfile
train_labels = lab.pfile
valid_range = 9-11
context = 5
chunk = 120
[train]
bunch = 31
learning_rate = 0.01
precision = fp32
END
    cat common - >plain.ini <<END
optimizer = sgd
[net]
hidden = 17, 11, 13
END
    cat common - >mixed.ini <<END
clip = 0.5
[net]
class_weights = 1, 2, 3, 1, 0.5
label_smoothing = 0.1
[layer c]
type = conv
filters = 7
kernel = 3
activation = tanh
[layer p]
type = max_pool
size = 2
[layer a]
type = dense
units = 13
activation = gelu
[layer b]
type = dense
units = 11
dropout = 0.25
[layer d]
type = dense
units = 13
[layer n]
type = layer_norm
[layer r]
type = residual
from = a
END
    cat common - >normed.ini <<END
clip = 0.5
[layer a]
type = dense
units = 17
[layer n]
type = batch_norm
dropout = 0.2
[layer b]
type = dense
units = 11
END
}

# train RANKS NET PREFIX [SECTION.KEY=VALUE]...
train() {
    local ranks=$1 net=$2 prefix=$3 setting options=()
    for setting in "${@:4}"; do
        options+=(--set "$setting")
    done
    on_ranks "$ranks" "$net.ini" --set "output.prefix=$prefix" "${options[@]}"
}

# reference NET [SETTING]...: one rank's result, and its start, for matches_one_rank.
reference() {
    rm -rf one start
    train 1 "$1" one/net "${@:2}"
    train 1 "$1" start/net "${@:2}" train.learning_rate=1e-30
}

# same_figures A B: two metrics files agree but for rounding.
same_figures() {
    jq -e -n --slurpfile a "$1" --slurpfile b "$2" '
        [$a[-1], $b[-1]] | debug as [$x, $y] | $x.samples == $y.samples and
        all("train_loss", "valid_loss", "valid_accuracy", "valid_rmse";
            (($x[.] // 0) - ($y[.] // 0) | fabs) < 1e-4)'
}

# matches_one_rank RANKS NET [SETTING]...
matches_one_rank() {
    rm -rf many
    train "$1" "$2" many/net "${@:3}"
    weights_agree many/net.0.wts one/net.0.wts start/net.0.wts 1e-4
    same_figures many/net.metrics.jsonl one/net.metrics.jsonl
}

# stops_at PASS RANKS NET PREFIX [SETTING]...: a signal comes in that forward pass, and is obeyed.
stops_at() {
    STOP_AT=$1 DNNTRAIN=$TEST_TOOLS/paced run train "${@:2}"
    says "stopped at step"
    [ "$(cat "$4.status")" = stopped ]
}

# resumes_exactly RANKS NET [SETTING]...
resumes_exactly() {
    local ranks=$1 net=$2 settings=(train.epochs=2 "${@:3}")
    train "$ranks" "$net" whole/net "${settings[@]}"
    stops_at 2 "$ranks" "$net" parts/net "${settings[@]}"
    cp -r parts stopped
    train "$ranks" "$net" parts/net "${settings[@]}"
    cmp whole/net.1.wts parts/net.1.wts
    cmp <(untimed whole/net.metrics.jsonl) <(untimed parts/net.metrics.jsonl)
}

# What the tests of the CUDA back end share. CUDA_HOST is set when the GPU is a pretend one.
# shellcheck source=../cli/helpers.bash
source "$(dirname "${BASH_SOURCE[0]}")/../cli/helpers.bash"

# Writes speech.ini, with dense layers, and images.ini, with every other kind.
make_jobs() {
    make_speech_job
    mv net.ini speech.ini
    head -n 151 "$ROOT/data/digits.csv" >digits.csv
    cat >images.ini <<END
[data]
train = digits.csv
valid_range = 130-149
shape = 8x8x1
flip = true
shift = 1
[layer c1]
type = conv
filters = 6
padding = same
activation = linear
[layer n1]
type = batch_norm
activation = gelu
[layer c2]
type = conv
filters = 6
padding = same
activation = tanh
[layer r1]
type = residual
from = n1
[layer p1]
type = max_pool
[layer f1]
units = 20
activation = silu
[layer n2]
type = layer_norm
dropout = 0.25
[train]
bunch = 21
optimizer = sgd
momentum = 0.9
clip = 2
learning_rate = 0.05
precision = fp32
END
}

# train RANKS JOB PREFIX [SECTION.KEY=VALUE]...: on the GPU, unless a setting says otherwise.
train() {
    local setting arguments=()
    [[ $* == *train.device=* ]] || arguments=(--set train.device=cuda)
    for setting in "output.prefix=$3" "${@:4}"; do
        arguments+=(--set "$setting")
    done
    on_ranks "$1" "$2.ini" "${arguments[@]}"
}

# like_cpu RANKS JOB LIMIT [SECTION.KEY=VALUE]...: an epoch changes the weights as it does on the
# CPU in fp32, to within LIMIT of the change. The GPU's log is left in $output.
like_cpu() {
    local setting common=() folder
    folder=$(mktemp -d run.XXXX)
    for setting in "${@:4}"; do
        [[ $setting == train.precision=* || $setting =~ ^parallel|\.rank= ]] || common+=("$setting")
    done
    run -0 train 1 "$2" "$folder/cpu" train.device=cpu "${common[@]}"
    run -0 train 1 "$2" "$folder/start" train.device=cpu "${common[@]}" train.learning_rate=1e-30
    run -0 train "$1" "$2" "$folder/gpu" "${@:4}"
    weights_agree "$folder"/{gpu,cpu,start}.0.wts "$3"
}

# The orders in which the pretend machine can run things. A real GPU gets one run.
orders() {
    echo 0 ${CUDA_HOST:+1}
}

#!/usr/bin/env bats
# Bad input gives one message that names the place, on any number of ranks, and harms nothing.
load helpers

setup() {
    enter_empty_folder
    make_speech_job
}

# fails STATUS TEXT ARGUMENTS...
fails() {
    local ranks
    for ranks in 1 2; do
        run "-$1" on_ranks "$ranks" "${@:3}"
        says "$2"
        [ "$(grep -c '^dnntrain: ' <<<"$output")" = 1 ]
        [ ! -e out/net.0.wts ]
    done
}

# poke FILE WORD BYTES: overwrites a word of a PFile's data.
poke() {
    printf %b "$3" | dd of="$1" bs=1 seek=$((32768 + 4 * $2)) conv=notrunc
}

@test "a bad command line or config" {
    fails 2 "the nearest is --overwrite" net.ini --overwrit
    run -2 dnntrain
    says usage
    run -2 dnntrain prediction a b c
    says "the nearest command is predict"
    run -2 dnntrain predict a b c --loglikes
    says "the nearest is --log-likelihoods"
    run -2 dnntrain check net.ini --json
    run -2 dnntrain net.ini --set
    echo "bunsh = 3" >>net.ini
    fails 2 "net.ini:15" net.ini 0
}

@test "--help and --version" {
    run -0 dnntrain --help
    says "dnntrain predict WEIGHTS INPUT OUTPUT"
    run -0 dnntrain predict --help
    says --log-likelihoods
    run -0 dnntrain --version
    [[ $output =~ ^dnntrain\ [0-9]+\.[0-9]+\.[0-9]+$ ]]
}

@test "a missing or cut-off file" {
    fails 1 "none.pfile" net.ini --set data.train=none.pfile
    truncate -s -3000 fea.pfile
    fails 1 "fea.pfile" net.ini
}

@test "a label out of range, or a value that is not a number" {
    poke lab.pfile $((3 * 2 + 2)) '\x00\x00\x00\x09'
    fails 1 "the label 9 is outside 0 to 4" net.ini --set net.outputs=5
    says "lab.pfile: sentence 0, frame 2"
    poke fea.pfile $((8 * 1 + 2 + 3)) '\x7f\xc0\x00\x00'
    fails 1 "NaN" net.ini
    says "fea.pfile: sentence 0, frame 1"
}

@test "features and labels that differ in count" {
    "$TEST_TOOLS/make_speech" unused.pfile lab.pfile 39 30 6 5
    fails 1 "lab.pfile" net.ini
}

@test "a range past the data, or one that leaves nothing" {
    fails 2 "valid_range is 34-40, but fea.pfile has 40 sentences" net.ini \
        --set data.valid_range=34-40
    fails 2 "no training samples" net.ini --set data.valid_range=0-39
}

@test "weights of the wrong shape, or cut off" {
    cp "$FIXTURES/dnntk/init.wts" .
    fails 1 "init.wts: layer hidden1 needs weights of 18 x 17, but the file has 15 x 12" net.ini \
        --set train.init=init.wts
    truncate -s 1000 init.wts
    fails 1 "init.wts is cut off" net.ini --set train.init=init.wts
}

@test "an output folder that cannot be written" {
    touch out
    fails 1 "out is a file" net.ini
    fails 1 "/proc/none" net.ini --set output.prefix=/proc/none/net
}

@test "device = cuda without a GPU says why, and auto says why it passed one over" {
    export CUDA_VISIBLE_DEVICES=
    fails 1 "cannot use device = cuda: " net.ini --set train.device=cuda
    run -0 dnntrain net.ini
    says "not using a GPU: "
}

@test "a layer that does not fit names its place" {
    printf '[data]\ntrain = %s\n[layer c]\ntype = conv\nfilters = 2\n' "$ROOT/data/digits.csv" >c.ini
    run -2 dnntrain c.ini
    says "c.ini:3: layer c: its 1x3 kernel does not fit its 1x1x64 input; set shape"
}

@test "one target of many that is out of range is named by its line" {
    printf '[data]\ntrain=t.csv\nlabel=a,b,c\n[net]\nloss=binary_cross_entropy\n' >t.ini
    for target in 1.5 -0.5; do
        { echo x,a,b,c; seq -f '%g.5,0,1,0.5' 40; echo "7,0,1,$target"; seq -f '%g,1,0,0' 9; } >t.csv
        run -1 dnntrain t.ini
        says "line 42"
        says "the label is $target, but binary_cross_entropy needs labels from 0 to 1"
    done
}

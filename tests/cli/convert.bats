#!/usr/bin/env bats
# convert, and the same data training alike in every format.

setup() {
    kaldi=$BATS_TEST_DIRNAME/../fixtures/kaldi
    dnntk=$BATS_TEST_DIRNAME/../fixtures/dnntk
    cd "$BATS_TEST_TMPDIR" || return
}

convert() {
    "$DNNTRAIN" convert "$@"
}

# Trains on features and labels, and prints a checksum of the predictions.
outcome() {
    printf '[data]\ntrain = %s\ntrain_labels = %s\n[net]\nhidden = 8\noutputs = 4\n' "$1" "$2" >net.ini
    "$DNNTRAIN" net.ini --overwrite --quiet --set train.device=cpu --set train.bunch=8 >/dev/null
    "$DNNTRAIN" predict net.0.wts "$kaldi/float.ark" - --quiet | cksum
}

@test "archives and PFiles are written byte for byte as their own tools write them" {
    convert "$kaldi/text.ark" a.ark
    cmp a.ark "$kaldi/float.ark"
    convert "$kaldi/ali.txt" a.ark.gz
    gunzip <a.ark.gz | cmp - "$kaldi/ali.ark"
    convert "$dnntk/fea.pfile" a.pfile
    cmp a.pfile "$dnntk/fea.pfile"
    convert "$dnntk/lab.pfile" l.ark
    convert - - --output-format pfile <l.ark | cmp - "$dnntk/lab.pfile"
}

@test "the same data in every format trains the same model" {
    expected=$(outcome "$kaldi/float.ark" "$kaldi/ali.ark")
    [ "$(outcome "$kaldi/htk/*.fea" "$kaldi/ali.txt")" = "$expected" ]
    for ending in pfile npy csv.gz; do
        convert "$kaldi/float.ark" "f.$ending"
        convert "$kaldi/ali.ark" "l.$ending"
        [ "$(outcome "f.$ending" "l.$ending")" = "$expected" ]
    done
    convert "$kaldi/cm3.ark" other.npy
    [ "$(outcome other.npy l.npy)" != "$expected" ]
}

@test "labels stay in the output, or go to a file beside it" {
    printf 'id,x,class\nr1,0.5,2\nr2,1.5,0\n' >t.csv
    convert t.csv t.pfile
    [ "$(convert t.pfile -)" = $'sentence,frame,x1,label\n0,0,0.5,2\n1,0,1.5,0' ]
    convert t.csv t.ark
    [ "$(convert t.labels.ark -)" = $'utterance,frame,label\nr1,0,2\nr2,0,0' ]

    printf 'id,x,kind\nr1,0.5,dog\nr2,1.5,cat\n' >names.csv
    convert names.csv n.npy
    [ "$(cat n.labels.csv)" = $'id,label\nr1,dog\nr2,cat' ]
    printf '0.25 2:1\n-3 1:2\n' >s.svm
    convert s.svm s.npy
    [ "$(convert s.labels.npy -)" = $'x1\n0.25\n-3' ]
}

@test "a table keeps its text and all its digits" {
    printf 'Title\r\n\r\nname;size\r\n"a;b";0,123456789012\r\n=c;-2\r\n' >t.csv
    [ "$(convert t.csv -)" = $'name,size\n"a;b",0.123456789012\n\'=c,-2' ]
}

@test "what the output cannot hold is named, or refused with nothing written" {
    run convert "$kaldi/float.ark" a.npy
    [ "$status" -eq 0 ]
    [[ $output == *"warning: a.npy leaves out"*"sentence boundaries, utterance keys"* ]]

    printf 'colour,x\nred,0.5\nblue,1.5\n' >t.csv
    run convert t.csv t.npy
    [ "$status" -eq 1 ]
    [[ $output == *'line 2, column colour: "red" is text'* ]]
    [ ! -e t.npy ]

    printf 'x,label\n0.5,1\n1.5,0\n' >t.csv
    echo precious >t.labels.npy
    run convert t.csv t.npy
    [ "$status" -eq 2 ]
    [ "$(cat t.labels.npy)" = precious ]
    [ ! -e t.npy ]

    run convert t.csv ./t.csv
    [ "$status" -eq 2 ]
    [[ $output == *"is an input"* ]]
}

#!/usr/bin/env bats
# The examples in the README and the manual.
load helpers

setup() {
    enter_empty_folder
    ln -s "$ROOT/data" "$ROOT/conf" "$DNNTRAIN" .
    mkdir bin
    ln -s "$DNNTRAIN" bin/dnntrain
    printf '#!/bin/sh\nexec "%s" "$@"\n' "$MPIEXEC" >bin/mpiexec
    chmod +x bin/mpiexec
    PATH=$PWD/bin:$PATH
}

# blocks LANGUAGE FILE: the lines of its fenced blocks.
blocks() {
    awk -v fence="\`\`\`$1" '$0 == "```" { inside = 0 } inside; $0 == fence { inside = 1 }' "$2"
}

run_examples() {
    blocks sh "$1" | grep -E '^(mpiexec .*)?(\./)?dnntrain ' >examples
    [ "$(wc -l <examples)" -ge 5 ]
    timeout 120 bash -ex examples </dev/null
}

@test "the README's commands run" {
    blocks ini "$ROOT/README.md" >net.ini
    run_examples "$ROOT/README.md"
    [ -s net.html ]
    [ -s net.onnx ]
}

@test "the main page's commands run" {
    run_examples "$ROOT/man/dnntrain.1.md"
    [ -s exp/digits.24.wts ]
}

@test "every option and setting that an example names exists" {
    known=$(for command in '' check eval predict export convert; do dnntrain $command --help; done)
    for page in "$ROOT/README.md" "$ROOT"/man/*.md; do
        for option in $(blocks sh "$page" | grep -oP '(^|[ /])dnntrain \K[^#|]*' |
            grep -oE -- '--[a-z-]+'); do
            [[ $known == *"$option "* ]] || { echo "$page: $option" && false; }
        done
        for key in $(blocks sh "$page" | grep -oP -- '--set \S*?\.\K\w+(?==)'); do
            grep -q "\`$key\`" "$ROOT/man/dnntrain-config.5.md" || { echo "$page: $key" && false; }
        done
    done
}

@test "the main page has every option, and the README's links lead somewhere" {
    for option in $(for command in '' eval predict export convert; do dnntrain $command --help; done |
        grep -oE -- '--[a-z-]+' | sort -u); do
        grep -q -- "$option" "$ROOT/man/dnntrain.1.md"
    done
    grep -oP '\]\(\K(?!http)[^)]+' "$ROOT/README.md" | (cd "$ROOT" && xargs ls -d)
}

@test "the regression recipe learns" {
    dnntrain conf/regression.ini --set train.epochs=5
    last_metric exp/regression.metrics.jsonl '.valid_r2 > 0.6'
}

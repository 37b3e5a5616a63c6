#!/usr/bin/env bats
# make install, and what it brings.

setup_file() {
    export root=$BATS_TEST_DIRNAME/../.. prefix="$BATS_FILE_TMPDIR/R&D"
    run_make install PREFIX="$prefix"
}

run_make() {
    MAKEFLAGS='' make -s -C "$root" BUILD="$(dirname "$DNNTRAIN")" "$@"
}

# completions WORD...: what bash offers for the last word.
completions() {
    # shellcheck source=../../conf/completion.bash
    source "$prefix/share/bash-completion/completions/dnntrain"
    COMP_WORDS=("$DNNTRAIN" "$@")
    COMP_CWORD=$#
    _dnntrain "$DNNTRAIN" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}" || true
    echo "${COMPREPLY[*]}"
}

@test "the installed demo finds its data from any folder" {
    cd "$BATS_TEST_TMPDIR"
    "$prefix/bin/dnntrain" "$prefix/share/dnntrain/conf/digits.ini" --quiet \
        --set train.epochs=1 --set output.prefix=demo
    [[ -s demo.0.wts ]]
    grep -qF "$prefix/share/dnntrain/data/digits.csv" demo.log
}

@test "every page of the manual is installed in its section" {
    for source in "$root"/man/*.[1-9].md; do
        page=$(basename "$source" .md)
        grep -q "^.TH \"${page%.*}\" \"${page##*.}\"" "$prefix/share/man/man${page##*.}/$page"
    done
}

@test "DESTDIR only stages, and uninstall leaves no file" {
    stage=$BATS_TEST_TMPDIR/stage
    run_make install DESTDIR="$stage" PREFIX=/opt/d
    [[ -x $stage/opt/d/bin/dnntrain ]]
    grep -q '= /opt/d/share/dnntrain/data/digits.csv' "$stage/opt/d/share/dnntrain/conf/digits.ini"
    run_make uninstall DESTDIR="$stage" PREFIX=/opt/d
    [[ -z $(find "$stage" -type f) && ! -e $stage/opt/d/share/dnntrain ]]
}

@test "bash completes commands, files, options and sections" {
    cd "$BATS_TEST_TMPDIR"
    touch cnn.ini
    [[ $(completions c) == 'check convert cnn.ini' ]]
    [[ $(completions cnn.ini --ov) == --overwrite ]]
    [[ $(completions eval cnn.ini --j) == --json ]]
    [[ $(completions cnn.ini --set tr) == train. ]]
}

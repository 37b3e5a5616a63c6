# PREFIX.html.
load helpers

setup() {
    enter_empty_folder
    make_speech_job
    page=out/net.html
}

section() {
    sed -n "/<section id=\"$1\">/,/<\/section>/p" "$page"
}

as_text() {
    sed 's/<[^>]*>/ /g' | tr -s ' \n' ' '
}

shows() {
    output=$(sed -n '/<main>/,$p' "$page" | as_text)
    says "$1"
}

# The "x,y" points of a section's first curve, one a line.
curve() {
    section "$1" | grep -m 1 -o 'points="[^"]*' | cut -c 9- | xargs -n 1
}

# make_table LABEL_EXPRESSION, in awk, of the row number i and the feature x.
make_table() {
    awk "BEGIN { print \"x,y\"; for (i = 0; i < 200; i++) { x = i % 20; print x \",\" ($1) } }" >t.csv
    printf '[data]\ntrain = t.csv\nvalid_range = 160-199\n[net]\nhidden = 4\n' >net.ini
    printf '[output]\nprefix = out/net\n' >>net.ini
}

@test "the page has the figures of the metrics file, and all its parts" {
    dnntrain net.ini --set train.epochs=3 --quiet
    shows 'out/net done 3 of 3 epochs'
    local best
    best=$(jq -s 'min_by(.valid_loss)' out/net.metrics.jsonl)
    shows "$(printf 'Validation accuracy %.2f%% best model, epoch %d' \
        "$(jq '100 * .valid_accuracy' <<<"$best")" "$(jq .epoch <<<"$best")")"
    for id in loss accuracy rate speed; do
        [ "$(curve $id | wc -l)" = 3 ]
    done
    shows 'Where the time went Epochs 0 to 2'
    shows 'hidden1 dense, relu fp32 17 323'
    shows 'samples from fea.pfile'
    shows 'train.bunch 25'
    run ! grep -Ei '<script|<link|<img|src=|href=|url\(|@import|\bnan\b|\binf\b' "$page"
}

@test "a point lies where its axis says" {
    dnntrain net.ini --set train.epochs=3 --set train.schedule=exponential --set train.decay=0.5
    output=$(section rate | as_text)
    says '0 0.002 0.004 0.006 0.008 0.010 0 1 2 epoch'
    [ "$(curve rate | xargs)" = '0.00,0.00 50.00,50.00 100.00,75.00' ]
}

@test "the confusion matrix adds up to the samples and the accuracy, also from two ranks" {
    on_ranks 2 net.ini --quiet
    local all right
    all=$(section validation | grep -o 'title="[0-9]*:' | tr -dc '0-9\n' | jq -s add)
    right=$(section validation | grep -o '"right[^>]*>[0-9]*' | sed 's/.*>//' | jq -s add)
    last_metric out/net.metrics.jsonl \
        ".valid_samples == $all and (.valid_accuracy * $all | round) == $right"
    shows 'on rank 0, which sent'
}

@test "rows are true classes and columns predicted ones" {
    make_table 'i >= 160 && x == 0 ? "high" : x < 10 ? "low" : "high"'
    dnntrain net.ini --set train.epochs=30 --set train.bunch=8 --set train.learning_rate=0.03 --quiet
    section validation | grep '^<t.*"row".*>high<.*"right.*>20<td class="wrong.*>2$'
    shows 'Recall Precision high 22 2 90.91% 100.00% low 18 0 100.00% 90.00%'
}

@test "many classes give a matrix of the most frequent" {
    dnntrain net.ini --set net.outputs=8991 --quiet
    shows 'Of 8,991 classes, the 20 most frequent'
    [ "$(section validation | grep -o 'scope="col"' | wc -l)" = 21 ]
}

@test "a regression shows predicted against true values" {
    make_table '1000 * x'
    dnntrain net.ini --set net.loss=squared_error --quiet
    shows 'Validation RMSE'
    shows 'Predicted against true values y , for 40 validation samples'
    [ "$(section validation | grep -c '<circle')" = 80 ]
}

@test "without validation data there are no scores" {
    dnntrain net.ini --set data.valid_range= --quiet
    shows 'Training loss'
    run ! grep -E 'id="(accuracy|validation)"|best model' "$page"
}

@test "names stay text" {
    make_table 'x < 10 ? "<script>a&b" : "</section>\047><img>"'
    mv t.csv '<u>.csv'
    mv net.ini '<u>.ini'
    dnntrain '<u>.ini' --set 'data.train=<u>.csv' --set 'output.prefix=<u>"x' --quiet
    mkdir out
    mv '<u>"x.html' "$page"
    shows '&#60;script&#62;a&#38;b'
    shows '&#60;/section&#62;&#39;&#62;&#60;img&#62;'
    shows '&#60;u&#62;&#34;x done'
    run ! grep -E '<(script|img|u>)' "$page"
}

@test "a stop brings the page up to date, and curves span the resume" {
    run -75 dnntrain net.ini --set train.epochs=1000000 --set train.time_limit=2s --quiet
    local epochs
    epochs=$(wc -l <out/net.metrics.jsonl)
    output=$(as_text <"$page" | tr -d ,)
    says "stopped $epochs of 1000000 epochs"
    dnntrain net.ini --set train.epochs=$((epochs + 2)) --quiet
    shows "Epochs $epochs to $((epochs + 1))"
    section loss | grep "epoch $((epochs + 1)): "
    output=$(as_text <"$page" | tr -d ,)
    says " $((epochs + 2)) epochs Throughput"
}

@test "a failure is shown, with what the start before had found" {
    dnntrain net.ini --set train.optimizer=sgd --quiet
    local before
    before=$(section validation)
    run -1 dnntrain net.ini 1 --set train.optimizer=sgd --set train.learning_rate=1e30
    shows 'out/net failed'
    shows 'the loss is not finite'
    [[ $before == *'after epoch 0'* && $(section validation) == "$before" ]]
}

@test "the last weights get their name only once the page is written" {
    mkdir -p "$page"
    run -1 dnntrain net.ini
    says "$page"
    [ ! -e out/net.0.wts ]
    rmdir "$page"
    dnntrain net.ini --quiet
    shows 'done 1 of 1 epoch'
}

@test "a long history gives a small page that keeps its spikes" {
    dnntrain net.ini --quiet
    # shellcheck disable=SC2016
    jq -c 'range(4000) as $i | .epoch = $i | .learning_rate = (if $i == 1555 then 0.05 else 0.01 end)' \
        out/net.metrics.jsonl >long
    mv long out/net.metrics.jsonl
    mv out/net.{0,3999}.wts
    dnntrain net.ini 4000 --quiet
    shows '4,001 epochs'
    [ "$(wc -c <"$page")" -lt 100000 ]
    [ "$(curve rate | grep ',0.00$')" = 38.88,0.00 ]
}

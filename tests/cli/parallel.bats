# Every synchronous way to share the work gives the result of one rank.
load parallel

setup() {
    enter_empty_folder
    make_parallel_jobs
}

@test "sync: uneven shares, with batch norm, dropout, clipping and Adam" {
    reference normed
    matches_one_rank 2 normed
    matches_one_rank 3 normed
    reference mixed
    matches_one_rank 4 mixed
}

@test "sync, split and average: bunches with fewer samples than there are ranks" {
    local small=(train.bunch=3 data.train_range=0-0)
    reference plain "${small[@]}"
    matches_one_rank 4 plain "${small[@]}"
    matches_one_rank 4 plain "${small[@]}" net.split=units
    train 4 plain mean/net "${small[@]}" parallel.{mode=average,averaging=plain,block=1}
    weights_agree mean/net.0.wts one/net.0.wts start/net.0.wts 1e-4
}

@test "split: all layers, or some among others, softmax included" {
    reference mixed
    matches_one_rank 2 mixed net.split=units
    matches_one_rank 3 mixed layer.output.split=units
    matches_one_rank 4 mixed layer.{b,d}.split=units
    reference plain
    matches_one_rank 3 plain net.split=units
}

@test "split: a regression, whose outputs are scored whole" {
    awk 'BEGIN { print "a,b,x,y,z"; for (i = 0; i < 120; i++)
        print sin(i) "," cos(3 * i) "," sin(i) + 1 "," cos(3 * i) * 2 "," sin(i) * cos(3 * i) }' >t.csv
    printf '[data]\ntrain=t.csv\nlabel=x,y,z\nvalid_fraction=0.2\n[net]\nhidden=7\n' >table.ini
    printf 'loss=squared_error\n[train]\nbunch=11\nprecision=fp32\n' >>table.ini
    reference table
    matches_one_rank 2 table net.split=units
}

@test "rank: layers on 2, 3 and 4 ranks, in pieces, with a residual across them" {
    reference mixed
    matches_one_rank 2 mixed layer.d.rank=1 parallel.pieces=4
    matches_one_rank 4 mixed layer.{p.rank=3,a.rank=1,n.rank=2,output.rank=0} parallel.pieces=2
    reference plain
    matches_one_rank 3 plain layer.{hidden2.rank=1,output.rank=2} parallel.pieces=3
    reference normed
    matches_one_rank 2 normed layer.n.rank=1
}

@test "server: one group, on 2, 3 and 4 ranks" {
    reference mixed
    matches_one_rank 2 mixed parallel.mode=server
    matches_one_rank 4 mixed parallel.{mode=server,groups=1,servers=2}
    reference normed
    matches_one_rank 3 normed parallel.{mode=server,groups=1}
}

@test "average: plain with blocks of one step is synchronous SGD, also with weights" {
    local weights='net.class_weights=1, 2, 3, 1, 0'
    reference plain "$weights"
    matches_one_rank 3 plain "$weights" parallel.{mode=average,averaging=plain,block=1}
}

# Both take their gradients at the same points, though Nesterov's rule saves the look-ahead.
@test "average: block momentum with blocks of one step is Nesterov's momentum" {
    train 1 plain one/net train.{momentum=0.75,nesterov=true,learning_rate=0.05}
    train 4 plain many/net train.learning_rate=0.2 parallel.{mode=average,block=1}
    last_metric many/net.metrics.jsonl \
        "(.train_loss - $(jq .train_loss one/net.metrics.jsonl) | fabs) < 1e-5"
}

# parameters FILE: the four weights and the bias of a network with one output and no hidden layer.
parameters() {
    { od -An -tf4 -j 30 -N 16 "$1" && od -An -tf4 -j 72 -N 4 "$1"; } | xargs
}

# Each rank has one row, and the rule treats ranks alike, so their order does not matter. Only one
# row gives column c a gradient, and none gives d one.
@test "average: weighing by AdaGrad's sums agrees with its formula in double precision" {
    printf 'a,b,c,d,label\n1,-2,0,0,1\n0.25,3,0,0,0\n-1.5,0.5,2,0,0\n' >t.csv
    printf '[data]\ntrain=t.csv\nnormalize=none\n[net]\nhidden=none\nloss=binary_cross_entropy\n' >t.ini
    printf '[train]\noptimizer=adagrad\nlearning_rate=0.3\nprecision=fp32\n' >>t.ini
    train 1 t start train.learning_rate=0
    train 3 t many train.epochs=5 parallel.{mode=average,averaging=adagrad}
    awk -F , -v start="$(parameters start.0.wts)" -v found="$(parameters many.4.wts)" '
        NR > 1 { y[NR] = $5; $5 = 1; for (i = 1; i <= 5; i++) x[NR, i] = $i }
        END {
            if (split(start, w, " ") + split(found, result, " ") != 10) exit 1
            for (epoch = 0; epoch < 5; epoch++) {
                for (rank in y) {
                    logit = 0
                    for (i = 1; i <= 5; i++) logit += w[i] * x[rank, i]
                    miss[rank] = 1 / (1 + exp(-logit)) - y[rank]
                }
                for (i = 1; i <= 5; i++) {
                    total = weighted = squared = 0
                    for (rank in y) {
                        gradient = miss[rank] * x[rank, i]
                        own = G[i] + gradient ^ 2
                        total += own
                        squared += own * own
                        weighted += own * (w[i] - 0.3 * gradient / (sqrt(own) + 1e-10))
                    }
                    if (total) { w[i] = weighted / total; G[i] = squared / total }
                }
            }
            for (i = 1; i <= 5; i++) {
                print w[i], result[i]
                if ((w[i] - result[i]) ^ 2 > 1e-12) exit 1
            }
        }' t.csv
}

# sent PREFIX: the kB that rank 0 sent in the last epoch.
sent() {
    awk '/; .* sent$/ { kb = $(NF - 2) * ($(NF - 1) == "MB" ? 1000 : 1) } END { print int(kb) }' "$1.log"
}

@test "wire = bf16 halves the bytes of every way, and stays near fp32" {
    local wide=('net.hidden=200, 300' net.activation=tanh) way settings
    reference plain "${wide[@]}"
    for way in parallel.mode=sync net.split=units layer.hidden2.rank=1 parallel.mode=server \
        "parallel.mode=average parallel.averaging=plain parallel.block=1"; do
        read -ra settings <<<"$way"
        rm -rf many
        train 2 plain many/net "${wide[@]}" "${settings[@]}" parallel.wire=bf16
        weights_agree many/net.0.wts one/net.0.wts start/net.0.wts 2e-2
        sent many/net >>kilobytes
    done
    # Ten steps of 68,000 parameters, or 293 samples of 200 and 300 units, at two bytes each.
    cat kilobytes
    awk 'BEGIN { split("1360 300 117 1360 1360", least) }
        $1 < least[NR] || $1 > 1.2 * least[NR] { exit 1 }' kilobytes
}

@test "combinations that make no sense are refused before anything is written" {
    refused() {
        run -2 train "$2" "$3" out/net "${@:4}"
        says "$1"
        [ ! -e out ]
    }
    refused "needs the whole model" 1 plain net.split=units parallel.mode=average
    refused "needs the whole model" 1 plain layer.output.rank=0 parallel.mode=server
    refused "use split or rank, not both" 1 plain net.split=units layer.output.rank=0
    refused "pieces has no effect" 1 plain parallel.pieces=2
    refused "needs the whole bunch" 1 normed parallel.pieces=2 layer.output.rank=0
    refused "has rank = 1, but the job has 1 rank" 1 plain layer.output.rank=1
    refused "needs at least 5 ranks" 1 plain parallel.{mode=server,servers=2,groups=3}
    run train 3 plain out/net layer.output.rank=2
    says "rank 1 of 3 would have no layer"
    run -2 dnntrain check plain.ini --set parallel.mode=server --set net.split=units
}

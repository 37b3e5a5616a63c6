// Losses and softmax.
#include "checks.h"

enum { STEP_NUMBER = 42, MOST_PARTS = 3 };
static const double gradient_scale = 0.5;

static const LossRule rules[] = {
    {LOSS_CROSS_ENTROPY, 0, 0},        {LOSS_CROSS_ENTROPY, 0.1f, 0},
    {LOSS_BINARY_CROSS_ENTROPY, 0, 0}, {LOSS_BINARY_CROSS_ENTROPY, 0.2f, 0},
    {LOSS_SQUARED_ERROR, 0, 0},        {LOSS_HUBER, 0, 1.5f},
};

static int best_of(const double *logits, int count) {
    int best = 0;
    for (int i = 1; i < count; i++)
        best = logits[i] > logits[best] ? i : best;
    return best;
}

static double log_sum_of(const double *logits, int count) {
    double top = logits[best_of(logits, count)], sum = 0;
    for (int i = 0; i < count; i++)
        sum += exp(logits[i] - top);
    return top + log(sum);
}

static RowTotals score_classes(LossRule rule, const double *logits, int count, int label,
                               double *slopes) {
    RowTotals score = {.hits = best_of(logits, count) == label};
    double log_sum = log_sum_of(logits, count);
    for (int i = 0; i < count; i++) {
        double target = (i == label) * (1.0 - rule.smoothing) + (double)rule.smoothing / count;
        score.loss += target * (log_sum - logits[i]);
        slopes[i] = exp(logits[i] - log_sum) - target;
    }
    return score;
}

static double term(LossRule rule, double output, double target) {
    double miss = fabs(output - target), delta = rule.huber_delta;
    if (rule.kind == LOSS_SQUARED_ERROR)
        return miss * miss;
    if (rule.kind == LOSS_HUBER)
        return miss < delta ? miss * miss / 2 : delta * (miss - delta / 2);
    target += rule.smoothing * (0.5 - target);
    return target * log1p(exp(-output)) + (1 - target) * log1p(exp(output));
}

static RowTotals score_terms(LossRule rule, const double *outputs, const double *targets, int count,
                             double *slopes) {
    RowTotals score = {0};
    for (int i = 0; i < count; i++) {
        double x = outputs[i], step = 1e-6;
        score.loss += term(rule, x, targets[i]) / count;
        slopes[i] = (term(rule, x + step, targets[i]) - term(rule, x - step, targets[i])) /
                    (2 * step * count);
        if (rule.kind == LOSS_BINARY_CROSS_ENTROPY)
            score.hits += ((x > 0) == (targets[i] > 0.5)) / (double)count;
    }
    return score;
}

typedef struct {
    Loss loss;
    Tensor *outputs, *targets, *weights, *gradient;
    RowTotals *totals; // what the device should hold
} LossCase;

static LossCase loss_case(Rig *rig, LossRule rule, Size size, int number) {
    Layout layout = number % LAYOUT_COUNT;
    bool classes = rule.kind == LOSS_CROSS_ENTROPY;
    LossCase test = {.outputs = tensor_stored(rig, size.rows, size.cols, layout)};
    // Halves make ties, and logits near 100 overflow a softmax that forgets its maximum.
    for (int i = 0; i < tensor_count(test.outputs); i++)
        test.outputs->values[i] =
            round(8 * rig_uniform(rig)) / 2 + (classes && i / size.cols % 3 == 1 ? 96 : 0);
    tensor_put(rig, test.outputs);
    test.targets = tensor_new(rig, size.rows, classes ? 1 : size.cols, ELEMENT_F32, layout);
    tensor_spread(rig, test.targets, 0.5, 0.49);
    for (int row = 0; classes && row < size.rows; row++)
        test.targets->values[row] =
            row % 2 ? floor(test.targets->values[row] * size.cols)
                    : best_of(test.outputs->values + row * size.cols, size.cols);
    tensor_put(rig, test.targets);
    if (number % 2) {
        test.weights = tensor_vector(rig, size.rows);
        tensor_spread(rig, test.weights, 1, 0.5);
    }
    if (number % 5 != 4)
        test.gradient =
            number % 5 < 2 ? test.outputs : tensor_stored(rig, size.rows, size.cols, layout);
    test.totals = ARENA_NEW(&rig->arena, RowTotals, size.rows + 1);
    for (int row = 0; row <= size.rows; row++)
        test.totals[row] = (RowTotals){row, 2.0 * row, 0};
    test.loss = (Loss){rule,
                       test.outputs->matrix,
                       test.targets->matrix,
                       data_of(test.weights),
                       matrix_of(test.gradient),
                       rig_upload(rig, test.totals, (size.rows + 1) * sizeof(RowTotals)),
                       .all_outputs = size.cols};
    if (classes && number % 4 != 3)
        test.loss.predicted = rig->backend->alloc(rig->backend, (size.rows + 1) * sizeof(int32_t));
    rig->backend->set_step(rig->backend,
                           &(StepValues){.gradient_scale = gradient_scale, .number = STEP_NUMBER});
    return test;
}

static void *download(Rig *rig, const void *device, int count, size_t size) {
    void *host = arena_alloc(&rig->arena, count, size);
    rig_wait(rig);
    rig->backend->download(rig->backend, host, device, count * size);
    return host;
}

static void expect_loss(Rig *rig, LossCase *test) {
    const Loss *loss = &test->loss;
    int rows = loss->outputs.rows, cols = loss->outputs.cols;
    const RowTotals *totals = download(rig, loss->totals, rows + 1, sizeof *totals);
    const int32_t *predicted =
        loss->predicted ? download(rig, loss->predicted, rows + 1, sizeof *predicted) : NULL;
    double *gradient = rig_doubles(rig, (size_t)rows * cols);
    for (int row = 0; row < rows; row++) {
        double *outputs = test->outputs->values + row * cols, *slopes = gradient + row * cols;
        const double *targets = test->targets->values + row * loss->targets.cols;
        RowTotals score = loss->rule.kind == LOSS_CROSS_ENTROPY
                              ? score_classes(loss->rule, outputs, cols, (int)*targets, slopes)
                              : score_terms(loss->rule, outputs, targets, cols, slopes);
        double weight = test->weights ? test->weights->values[row] : 1;
        test->totals[row].loss += weight * score.loss;
        test->totals[row].hits += weight * score.hits;
        for (int i = 0; i < cols; i++)
            slopes[i] *= weight * gradient_scale;
        if (predicted)
            expect_near(rig, predicted[row], best_of(outputs, cols), 0, "the predicted class");
    }
    for (int row = 0; row <= rows; row++) {
        expect_near(rig, totals[row].loss, test->totals[row].loss, 5e-5, "a row's loss");
        expect_near(rig, totals[row].hits, test->totals[row].hits, 1e-5, "a row's hits");
        assert_int_equal(totals[row].bad_step, 0);
    }
    if (test->gradient)
        tensor_expect(rig, test->gradient, gradient, 1e-5, "gradient");
}

void check_loss(Rig *rig) {
    for (int which = 0; which < COUNT_OF(rules); which++)
        for (int i = 0; i < case_count(rig, COUNT_OF(matrix_sizes), 1); i++) {
            Size size = matrix_sizes[i];
            rig_case(rig, "rule %d, %d x %d", which, size.rows, size.cols);
            LossCase test = loss_case(rig, rules[which], size, which + i);
            rig->backend->loss(rig->backend, &test.loss);
            expect_loss(rig, &test);
        }
}

// The columns are cut into parts, as among ranks; together they must give the loss of the whole.
static void split_case(Rig *rig, LossRule rule, Size size, int number) {
    LossCase test = loss_case(rig, rule, size, number);
    bool classes = rule.kind == LOSS_CROSS_ENTROPY;
    SoftmaxPart *parts =
        rig->backend->alloc(rig->backend, (MOST_PARTS * size.rows + 1) * sizeof *parts);
    Loss losses[MOST_PARTS];
    for (int part = 0; part < MOST_PARTS; part++) {
        Span span = span_share(size.cols, MOST_PARTS, part);
        Loss *loss = &losses[part];
        *loss = test.loss;
        loss->first_output = (int)span.first;
        loss->outputs = matrix_columns(loss->outputs, loss->first_output, (int)span.count);
        if (test.gradient)
            loss->gradient = matrix_columns(loss->gradient, loss->first_output, (int)span.count);
        if (classes) {
            rig->backend->softmax_parts(rig->backend, loss->outputs, loss->first_output,
                                        parts + part * size.rows);
            loss->parts = parts;
            loss->part_count = MOST_PARTS;
        } else {
            loss->targets = matrix_columns(loss->targets, loss->first_output, (int)span.count);
        }
    }
    for (int part = 0; part < MOST_PARTS; part++)
        rig->backend->loss(rig->backend, &losses[part]);
    expect_loss(rig, &test);
}

void check_split_loss(Rig *rig) {
    for (int which = 0; which < COUNT_OF(rules); which++)
        for (int i = 1; i < case_count(rig, COUNT_OF(matrix_sizes), 1); i++) {
            Size size = matrix_sizes[i];
            rig_case(rig, "rule %d, %d x %d", which, size.rows, size.cols);
            split_case(rig, rules[which], size, which + i);
        }
}

void check_bad_loss(Rig *rig) {
    enum { ROWS = 4, COLS = 11, WITHOUT_GRADIENT = 4 };
    for (int which = 0; which < COUNT_OF(rules); which++) {
        rig_case(rig, "rule %d", which);
        LossCase test = loss_case(rig, rules[which], (Size){ROWS, COLS}, WITHOUT_GRADIENT);
        test.outputs->values[1 * COLS + 9] = NAN;
        test.outputs->values[2 * COLS + 3] = INFINITY;
        tensor_put(rig, test.outputs);
        rig->backend->loss(rig->backend, &test.loss);
        rig->backend->set_step(rig->backend, &(StepValues){.number = STEP_NUMBER + 1});
        rig->backend->loss(rig->backend, &test.loss);
        const RowTotals *totals = download(rig, test.loss.totals, ROWS, sizeof *totals);
        for (int row = 0; row < ROWS; row++)
            assert_int_equal(totals[row].bad_step, row == 1 || row == 2 ? STEP_NUMBER : 0);
    }
}

static void softmax_case(Rig *rig, Size size, Layout layout, bool logarithm, bool in_place) {
    Tensor *output = tensor_new(rig, size.rows, size.cols, ELEMENT_F32, layout);
    Tensor *logits = in_place ? output : tensor_stored(rig, size.rows, size.cols, PADDED);
    tensor_spread(rig, logits, logarithm ? -100 : 100, 8);
    rig->backend->softmax(rig->backend, logits->matrix, output->matrix, logarithm);
    for (int row = 0; row < size.rows; row++) {
        double log_sum = log_sum_of(logits->values + row * size.cols, size.cols);
        for (int i = row * size.cols; i < (row + 1) * size.cols; i++)
            output->values[i] =
                logarithm ? logits->values[i] - log_sum : exp(logits->values[i] - log_sum);
    }
    tensor_expect(rig, output, output->values, logarithm ? 2e-5 : 1e-5, "output");
}

void check_softmax(Rig *rig) {
    for (int number = 0; number < 4 * case_count(rig, COUNT_OF(matrix_sizes), 1); number++) {
        Size size = matrix_sizes[number / 4];
        rig_case(rig, "%d x %d, variant %d", size.rows, size.cols, number);
        softmax_case(rig, size, number % LAYOUT_COUNT, number & 1, number & 2);
    }
}

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "config/config.h"
#include "model/export/export.h"

// There are no weights to read, so the refusal must come before any are.
static void onnx_past_two_gigabytes_is_refused_at_once(void **state) {
    (void)state;
    SCOPED_ARENA(arena);
    Model model = {.width = 4, .context = 1, .shape = {1, 1, 4}};
    Network *network;
    assert_null(
        config_read_net(&arena, "[net]\nhidden = 2 * 23200\noutputs = 2\n", "", &model.net));
    assert_null(model_describe(&arena, &model, &network));
    Error *error = export_onnx(&(Export){&model, .network = network}, NULL);
    assert_non_null(error);
    assert_non_null(strstr(error->message, "an ONNX file holds at most"));
    error_free(error);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(onnx_past_two_gigabytes_is_refused_at_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

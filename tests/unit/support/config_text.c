#include "config_text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/file.h"

Error *config_from_text(Arena *arena, const char *text, const char *overrides,
                        Settings **settings) {
    char *folder = arena_format(arena, "%s/dnntrain-config-XXXXXX", P_tmpdir);
    char *start = get_current_dir_name();
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder), 0);
    FILE *file = fopen("net.ini", "we");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
    Error *error = config_read(arena, "net.ini", text_split(arena, overrides, '|'), settings);
    assert_int_equal(unlink("net.ini") || chdir(start) || rmdir(folder), 0);
    free(start);
    return error;
}

Settings *config_accepted(Arena *arena, const char *text, const char *overrides) {
    Settings *settings;
    Error *error = config_from_text(arena, text, overrides, &settings);
    assert_string_equal(error ? error->message : "accepted", "accepted");
    return settings;
}

void config_refused(const char *text, const char *overrides, const char *expected) {
    SCOPED_ARENA(arena);
    Settings *settings;
    Error *error = config_from_text(&arena, text, overrides, &settings);
    const char *message = error ? error->message : "accepted";
    assert_string_equal(strstr(message, expected) ? expected : message, expected);
    assert_int_equal(error ? error->status : EXIT_DONE, EXIT_USAGE);
    error_free(error);
}

const char *config_as_text(Arena *arena, const Settings *settings) {
    SettingList list = config_list(arena, settings);
    TextList lines = {0};
    for (int i = 0; i < list.count; i++)
        ARENA_PUSH(arena, lines.items, lines.count,
                   arena_format(arena, "%s = %s\n", list.items[i].name, list.items[i].value));
    return text_join(arena, lines, "");
}

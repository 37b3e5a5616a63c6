// Progress and notes, on stderr and in the run's log file. Any thread may write.
#pragma once

#include <stdbool.h>

#include "base/error.h"

typedef enum { LOG_ALL, LOG_WARNINGS, LOG_NOTHING } LogLevel;

// What reaches stderr. The file gets everything, except under LOG_NOTHING.
void log_set_level(LogLevel level);

// Appends to `path` from now on, starting with the lines written so far.
Error *log_open(const char *path) MUST_CHECK;
void log_close(void);

void log_info(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);
void log_detail(const char *format, ...) PRINTF_LIKE(1, 2); // to the file only

// Whether stderr is a terminal that shows progress.
bool log_is_live(void);

// A line on the terminal that the next one replaces. "" removes it.
void log_live(const char *line);

// Ends a job that cannot go on, with one message.
#pragma once

#include "base/error.h"

void ending_set_last_words(void (*last_words)(const char *message));

// Ranks that may all have seen one failure report it in turns; the first ends the others.
double ending_turn_seconds(int turn);
void ending_await_turn(int turn);

_Noreturn void ending_abort(const char *format, ...) PRINTF_LIKE(1, 2);

// MPICH's mpiexec kills all ranks when one dies, and does not say which it was. A witness is a
// sleeping child process that does.
void ending_post_witness(int rank, const char *host);
void ending_dismiss_witness(void);

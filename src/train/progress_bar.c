#include "train/progress_bar.h"

#include <math.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/text.h"

enum { BAR_WIDTH = 16, SECONDS_BETWEEN_LINES = 60 };

ProgressBar progress_bar_start(int64_t epoch_bunches, int64_t epoch_samples, int last_epoch,
                               int epoch, int64_t bunch) {
    double now = clock_seconds();
    return (ProgressBar){epoch_bunches, epoch_samples,
                         last_epoch,    now,
                         now,           epoch + (double)bunch / (double)epoch_bunches};
}

// A line that wraps could not be replaced.
static size_t terminal_room(size_t most) {
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    return size.ws_col ? MIN((size_t)size.ws_col, most) : most;
}

void progress_bar_show(ProgressBar *bar, int epoch, int64_t bunch, double loss, double seconds) {
    double now = clock_seconds(), share = (double)bunch / (double)bar->epoch_bunches;
    double left = (now - bar->started) * (bar->last_epoch + 1 - epoch - share) /
                  fmax(epoch + share - bar->first_position, 1e-12);
    char figures[128], line[192];
    snprintf(figures, sizeof figures, "%.0f%%, loss %.4g, %s samples/s, %s left",
             floor(100 * share), loss,
             text_count((int64_t)(share * (double)bar->epoch_samples / seconds)).text,
             text_duration(left).text);
    bool is_live = log_is_live();
    if (now - bar->last_line >= SECONDS_BETWEEN_LINES) {
        (is_live ? log_detail : log_info)("epoch %d: %s", epoch, figures);
        bar->last_line = now;
    }
    if (is_live) {
        snprintf(line, terminal_room(sizeof line), "epoch %d [%-*.*s] %s", epoch, BAR_WIDTH,
                 (int)(share * BAR_WIDTH), "################", figures);
        log_live(line);
    }
}

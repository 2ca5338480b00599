#include "cli/progress_line.h"

#include "cli/phrase.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { TASK_BAR_CELLS = 24, TRANSFER_BAR_CELLS = 10, DEFAULT_COLUMNS = 80 };

/* A process has one terminal, and whatever prints has to know the state of its last line. */
static bool is_drawn, is_covered;

bool progress_line_is_possible(void) {
    return isatty(STDERR_FILENO);
}

void progress_line_erase(void) {
    if (is_drawn)
        fputs("\r\033[K", stderr);
    is_drawn = false;
}

void progress_line_set_covered(bool covered) {
    is_covered = covered;
}

static bool is_in_background(void) {
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

/* Draws the first form that fits, or else the last up to a comma. A line that wrapped could
 * not be redrawn. */
static void draw(const char *longest, const char *shorter, const char *shortest) {
    if (is_covered || is_in_background())
        return;
    struct winsize size;
    bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
    int room = (known ? size.ws_col : DEFAULT_COLUMNS) - 1;
    const char *form = (int)strlen(longest) <= room   ? longest
                       : (int)strlen(shorter) <= room ? shorter
                                                      : shortest;
    const char *comma = (int)strlen(form) > room ? memrchr(form, ',', room + 1) : NULL;
    fprintf(stderr, "\r%.*s\033[K", comma ? (int)(comma - form) : room, form);
    is_drawn = true;
}

static char *behind_bar(int cells, double fraction, const char *text) {
    GString *line = g_string_new("[");
    for (int cell = 1; cell <= cells; cell++)
        g_string_append_c(line, cell <= fraction * cells ? '#' : '.');
    g_string_append_printf(line, "] %s", text);
    return g_string_free(line, false);
}

static char *transfer_words(const json_t *transfer) {
    g_autofree char *stage = g_strdelimit(g_strdup(text_at(transfer, "stage")), "_", ' ');
    return g_strconcat(stage, ": ", text_at(transfer, "summary"), NULL);
}

void progress_line_draw_transfer(const json_t *transfer) {
    if (!json_is_object(transfer)) {
        progress_line_erase();
        return;
    }
    double done = (double)integer_at(transfer, "done_bytes");
    double total = (double)integer_at(transfer, "total_bytes");
    g_autofree char *words = transfer_words(transfer);
    g_autofree char *whole = total > 0 ? behind_bar(TRANSFER_BAR_CELLS, done / total, words) : NULL;
    draw(whole ? whole : words, words, text_at(transfer, "summary"));
}

/* Beside a transfer there is no bar, which would fit only now and then. */
void progress_line_draw_tasks(double fraction, const char *counts, const json_t *transfer) {
    if (!json_is_object(transfer)) {
        g_autofree char *whole = behind_bar(TASK_BAR_CELLS, fraction, counts);
        draw(whole, counts, counts);
        return;
    }
    g_autofree char *words = transfer_words(transfer);
    g_autofree char *whole = g_strconcat(counts, "; ", words, NULL);
    draw(whole, words, text_at(transfer, "summary"));
}

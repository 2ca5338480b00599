/* Where a task's stdout or stderr goes. A pipe or a file gets every byte. A terminal gets text,
 * colours and line redrawing, but no sequence that could move the cursor off the line, retitle the
 * window, set the clipboard or make the terminal type: a stranger's machine wrote these bytes. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct sink {
    FILE *file;
    bool terminal, coloured;
    bool seen;      /* It is a terminal, or a pipe that may lead to one. */
    uint64_t taken; /* Counts the bytes given to it. */
    char held[48];  /* The start of a sequence or character that has yet to be judged. */
    size_t held_size;
};

struct sink sink_of(FILE *file);
bool sink_write(struct sink *sink, const char *bytes, size_t size, GError **error);
/* Leaves a terminal in its plain colours, and starts counting anew. */
void sink_reset(struct sink *sink);

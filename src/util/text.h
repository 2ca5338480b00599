/* Text files as editors save them, and names as people spell them. */
#pragma once

#include "util/error.h"

enum { TEXT_FILE_BYTES_MAX = 256 << 20 };

/* Drops a byte-order mark, and converts from UTF-16 where the mark says so. Other bytes stay as
 * they are, UTF-8 or not. Fails on a NUL. `name` is for errors. Free with g_free. */
char *text_decode(const char *name, const char *bytes, size_t size, GError **error);
/* Reads and decodes a file or pipe of up to TEXT_FILE_BYTES_MAX. */
char *text_load(const char *path, GError **error);
/* Cuts the next line off `*rest`, in place, whether it ends in LF, CRLF or CR. NULL at the end. */
char *text_take_line(char **rest);
/* The next line that is neither blank nor a '#' comment, trimmed. Counts the lines that it cuts. */
char *text_take_filled_line(char **rest, unsigned *line_count);

/* Finds, among the names offered to it, the one that a mistyped name most likely meant. */
struct suggestion {
    const char *typed;
    const char *best; /* NULL while nothing is close. */
    size_t distance;
};
void suggestion_offer(struct suggestion *suggestion, const char *name);

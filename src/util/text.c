#include "util/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SUGGESTED_LENGTH_MAX = 63 };

char *text_decode(const char *name, const char *bytes, size_t size, GError **error) {
    char *text;
    if (size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0)) {
        text = g_convert(bytes, (gssize)size, "UTF-8", "UTF-16", NULL, &size, NULL);
    } else {
        size_t mark = size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
        size -= mark;
        text = g_strndup(size ? bytes + mark : "", size);
    }
    if (text && strlen(text) == size)
        return text;
    g_free(text);
    input_fail(error, "%s is not a text file; save it as plain text in UTF-8", name);
    return NULL;
}

char *text_load(const char *path, GError **error) {
    /* Opening /dev/stdin fails for a socket, and under sudo for another user's pipe. */
    FILE *file =
        strcmp(path, "/dev/stdin") == 0 ? fdopen(dup(STDIN_FILENO), "r") : fopen(path, "re");
    if (!file) {
        input_fail(error, "cannot read %s: %s", path, g_strerror(errno));
        return NULL;
    }
    g_autoptr(GString) bytes = g_string_new(NULL);
    char block[1 << 16];
    size_t size;
    while (bytes->len <= TEXT_FILE_BYTES_MAX && (size = fread(block, 1, sizeof block, file)) > 0)
        g_string_append_len(bytes, block, (gssize)size);
    int failure = ferror(file) ? errno : 0;
    fclose(file);
    if (failure)
        input_fail(error, "cannot read %s: %s", path, g_strerror(failure));
    else if (bytes->len > TEXT_FILE_BYTES_MAX)
        input_fail(error, "%s is over %d MiB; split it", path, TEXT_FILE_BYTES_MAX >> 20);
    else
        return text_decode(path, bytes->str, bytes->len, error);
    return NULL;
}

char *text_take_line(char **rest) {
    char *line = *rest;
    if (!*line)
        return NULL;
    char *end = line + strcspn(line, "\r\n");
    *rest = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
    *end = '\0';
    return line;
}

char *text_take_filled_line(char **rest, unsigned *line_count) {
    for (char *line; (line = text_take_line(rest));) {
        ++*line_count;
        if (*g_strstrip(line) && *line != '#')
            return line;
    }
    return NULL;
}

/* Counts insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    guint8 cost[SUGGESTED_LENGTH_MAX + 1][SUGGESTED_LENGTH_MAX + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool differ = g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]);
            int least = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + differ);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                least = MIN(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = least;
        }
    }
    return cost[a_length][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *name) {
    size_t typed_length = strlen(suggestion->typed), length = strlen(name);
    size_t longer = MAX(typed_length, length);
    if (longer > SUGGESTED_LENGTH_MAX)
        return;
    size_t distance = edit_distance(suggestion->typed, typed_length, name, length);
    if (distance <= MIN(longer / 3, 3) && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = name;
        suggestion->distance = distance;
    }
}

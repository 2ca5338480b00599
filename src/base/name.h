/* Names that people type match whatever their letter case, blanks, '-' and '_'. */
#pragma once

#include <glib.h>

/* The next character that counts, or 0 at the end. */
static inline char name_take(const char **name) {
    while (**name == ' ' || **name == '-' || **name == '_')
        ++*name;
    char letter = **name;
    *name += letter != '\0';
    return letter >= 'A' && letter <= 'Z' ? (char)(letter - 'A' + 'a') : letter;
}

/* These two suit a GHashTable. */

static inline gboolean name_equal(const void *a, const void *b) {
    const char *left = a, *right = b;
    char letter;
    while ((letter = name_take(&left)) == name_take(&right))
        if (!letter)
            return TRUE;
    return FALSE;
}

static inline guint name_hash(const void *name) {
    const char *rest = name;
    guint hash = 5381;
    for (char letter; (letter = name_take(&rest));)
        hash = hash * 33 + (guchar)letter;
    return hash;
}

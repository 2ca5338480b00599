/* Splits the lists in a submit file's values. Each function appends new strings to `words`. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* HTCondor's newer syntax: the whole list is in double quotes, single quotes group words, and a
 * doubled quote stands for itself. False if the quotes do not pair up. */
bool words_split_quoted(const char *text, GPtrArray *words);
/* At each of `separators`. Words are trimmed, and empty ones are dropped. */
void words_split_at(const char *text, const char *separators, GPtrArray *words);

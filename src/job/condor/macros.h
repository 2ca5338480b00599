/* The NAME = VALUE lines of a submit file, which are its commands and its macros alike. */
#pragma once

#include "job/error.h"

#include <stdint.h>

struct macro {
    char *name, *value;
    unsigned line;
};

struct macros {
    const char *file; /* For errors. */
    GHashTable *table;
};

void macros_init(struct macros *macros, const char *file);
void macros_clear(struct macros *macros);

/* Names match in any letter case. A value may extend the earlier one, as in `a = $(a) more`. */
void macros_define(struct macros *macros, const char *name, const char *value, unsigned line);
/* NULL if it is not defined. */
const struct macro *macros_find(const struct macros *macros, const char *name);

/* Replaces $(NAME), $(NAME:DEFAULT), $ENV(), $INT() and $F(). Free with g_free. */
char *macros_expand(const struct macros *macros, const char *text, GError **error);
/* The expanded value of a command; "" if it is not given. Errors name its line. */
char *macros_value(const struct macros *macros, const char *name, GError **error);
/* Puts "FILE:LINE: NAME: " before `error`. Returns false. */
bool macros_blame(const struct macros *macros, const char *name, GError **error);

/* Whole numbers with + - * / % and parentheses. */
bool arithmetic_evaluate(const char *text, int64_t *value);
/* Whether `value` is empty or, in any letter case, one of `values`, which stand between blanks. */
bool value_is_among(const char *value, const char *values);

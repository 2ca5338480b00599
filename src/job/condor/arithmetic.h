/* The arithmetic of counts, amounts and $INT() in a submit file. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whole numbers with + - * / % and parentheses. False for anything else, and on overflow. */
bool arithmetic_evaluate(const char *text, int64_t *value);

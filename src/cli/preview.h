/* What --dry-run and --graphviz print. `preview` is as in the API. */
#pragma once

#include <jansson.h>

void preview_print(const json_t *preview);
/* A node for each step, in Graphviz's DOT language. */
void preview_print_graphviz(const json_t *preview);

/* A cell's parameters as text. */
#pragma once

#include <jansson.h>

/* Such as "mac 3, cooldown 120". */
char *params_describe(const json_t *params);
/* A parameter's value as plain text. */
char *param_text(const json_t *value);
/* The same for people, with a file's path cut to its folder and name. */
char *param_label(const json_t *value);

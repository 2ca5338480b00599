/* The keys by which flags and sweeps set values in a scenario. A key is a short name such as "mac",
 * or a path such as "hosts.fast.speed". In a list, a step is an item's name, its number from 0, or
 * "*" for all, and can be left out if there is only one item. */
#pragma once

#include "emulator/model/section.h"

/* The short name, if `key` is the path that one stands for; otherwise `key`. */
const char *key_shortened(const char *key);

/* Copies `value` in, making the objects on the way. */
bool key_set(json_t *scenario, const char *key, const json_t *value, GError **error);

/* `value` as results show it: a duration under a short name becomes seconds. A new reference. */
json_t *key_value_shown(const char *key, json_t *value);

/* "1,2,3" as an array. Each item is JSON or else text; commas inside brackets or quotes stay. */
json_t *key_values_parse(const char *text, GError **error);

/* Replaces each file's name anywhere in a study's document by what `change` returns, which is then
 * freed. */
typedef char *file_name_changer(const char *name, const void *context);
void keys_change_files(json_t *document, file_name_changer *change, const void *context);

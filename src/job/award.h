/* Award rules as users write them: first, first:N, all and quorum:N. */
#pragma once

#include "market/call.h"
#include "util/json_file.h"

/* `*count` is N, or 1. */
bool award_from_text(const char *text, enum award_rule *rule, uint32_t *count, GError **error);
json_t *award_to_json(enum award_rule rule, uint32_t count);

#include "job/award.h"

static const char *const names[AWARD_RULE_COUNT] = {
    [AWARD_FIRST] = "first", [AWARD_ALL] = "all", [AWARD_QUORUM] = "quorum"};

bool award_from_text(const char *text, enum award_rule *rule, uint32_t *count, GError **error) {
    size_t length = strcspn(text, ":");
    for (*rule = 0; *rule < AWARD_RULE_COUNT; ++*rule) {
        if (strlen(names[*rule]) != length || g_ascii_strncasecmp(names[*rule], text, length) != 0)
            continue;
        guint64 number = 1;
        bool good = text[length]
                        ? *rule != AWARD_ALL && g_ascii_string_to_unsigned(text + length + 1, 10, 1,
                                                                           MAC_MAX, &number, NULL)
                        : *rule != AWARD_QUORUM;
        *count = (uint32_t)number;
        if (good)
            return true;
    }
    return input_fail(error,
                      "'%.60s' is not a rule; write first, first:N, all or quorum:N, with N from 1 "
                      "to %d",
                      text, MAC_MAX);
}

json_t *award_to_json(enum award_rule rule, uint32_t count) {
    return count == 1 && rule != AWARD_QUORUM ? json_string(names[rule])
                                              : json_sprintf("%s:%u", names[rule], count);
}

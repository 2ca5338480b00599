#include "job/condor/arithmetic.h"

#include <glib.h>
#include <string.h>

enum { DEPTH_MAX = 32 };

static bool take_sum(const char **text, int64_t *value, int depth);

static bool take_factor(const char **text, int64_t *value, int depth) {
    *text += strspn(*text, " \t");
    char *end;
    if (**text == '(') {
        ++*text;
        if (depth > DEPTH_MAX || !take_sum(text, value, depth + 1) || **text != ')')
            return false;
        end = (char *)*text + 1;
    } else {
        *value = g_ascii_strtoll(*text, &end, 10);
    }
    bool found = end != *text && *value > INT64_MIN && *value < INT64_MAX;
    *text = end + strspn(end, " \t");
    return found;
}

static bool take_product(const char **text, int64_t *value, int depth) {
    bool good = take_factor(text, value, depth);
    while (good && **text && strchr("*/%", **text)) {
        char sign = *(*text)++;
        int64_t other;
        good = take_factor(text, &other, depth) && *value > INT64_MIN &&
               (sign == '*' ? !__builtin_mul_overflow(*value, other, value) : other != 0);
        if (good && sign != '*')
            *value = sign == '/' ? *value / other : *value % other;
    }
    return good;
}

static bool take_sum(const char **text, int64_t *value, int depth) {
    bool good = take_product(text, value, depth);
    while (good && (**text == '+' || **text == '-')) {
        char sign = *(*text)++;
        int64_t other;
        good = take_product(text, &other, depth) &&
               !(sign == '+' ? __builtin_add_overflow(*value, other, value)
                             : __builtin_sub_overflow(*value, other, value));
    }
    return good;
}

bool arithmetic_evaluate(const char *text, int64_t *value) {
    return take_sum(&text, value, 0) && !*text;
}

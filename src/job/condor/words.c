#include "job/condor/words.h"

bool words_split_quoted(const char *text, GPtrArray *words) {
    g_autoptr(GString) word = g_string_new(NULL);
    bool started = false, grouped = false;
    for (text++; *text; text++) {
        bool doubled = *text == text[1] && (*text == '"' || (*text == '\'' && grouped));
        bool last = *text == '"' && !doubled;
        if (last && (text[1] || grouped))
            break;
        if (last || (!grouped && g_ascii_isspace(*text))) {
            if (started)
                g_ptr_array_add(words, g_strdup(word->str));
            g_string_truncate(word, 0);
            started = false;
            if (last)
                return true;
            continue;
        }
        started = true;
        if (*text == '\'' && !doubled)
            grouped = !grouped;
        else
            g_string_append_c(word, *text);
        text += doubled;
    }
    return false;
}

void words_split_at(const char *text, const char *separators, GPtrArray *words) {
    g_auto(GStrv) pieces = g_strsplit_set(text, separators, 0);
    for (char **piece = pieces; *piece; piece++)
        if (*g_strstrip(*piece))
            g_ptr_array_add(words, g_strdup(*piece));
}

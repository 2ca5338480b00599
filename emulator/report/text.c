#include "emulator/report/text.h"

#include <glib.h>
#include <math.h>

char *report_json(const json_t *json) {
    g_autofree char *text = json_dumps(json, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    return g_strconcat(text, "\n", NULL);
}

char *figure_heading(const char *name) {
    GString *heading = g_string_new(name);
    if (g_str_has_suffix(name, "_s") && !g_str_has_suffix(name, "_per_s"))
        g_string_append(g_string_truncate(heading, heading->len - 2), " (s)");
    if (g_string_replace(heading, "_s_p", " p", 1))
        g_string_append(heading, " (s)");
    g_string_replace(heading, "_", " ", 0);
    return g_string_free(heading, false);
}

static bool is_everyday(double value) {
    return fabs(value) >= 1e-4 && fabs(value) < 1e10;
}

static int decimals_for(double value) {
    return MAX(0, (fabs(value) < 1 ? 2 : 3) - (int)floor(log10(fabs(value))));
}

char *number_text(double value) {
    if (!isfinite(value))
        return g_strdup("-");
    if (!is_everyday(value))
        return g_strdup_printf("%.4g", value);
    return g_strdup_printf("%.*f", value == floor(value) ? 0 : decimals_for(value), value);
}

char *estimate_text(struct estimate figure) {
    if (!is_everyday(figure.mean))
        return g_strdup_printf("%.4g ± %.2g", figure.mean, figure.ci95);
    int decimals = decimals_for(figure.mean);
    return g_strdup_printf("%.*f ± %.*f", decimals, figure.mean, decimals, figure.ci95);
}

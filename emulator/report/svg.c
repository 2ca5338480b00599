#include "emulator/report/svg.h"

void markup_append(GString *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_markup_vprintf_escaped(format, arguments);
    va_end(arguments);
    g_string_append(out, text);
}

GString *svg_open(const char *title, const char *note, double height) {
    GString *svg = g_string_new(NULL);
    markup_append(svg,
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %.0f\" width=\"%d\" "
                  "height=\"%.0f\" role=\"img\" font-family=\"sans-serif\" font-size=\"12\" "
                  "fill=\"#1c2128\">\n<title>%s</title>\n"
                  "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
                  "<text x=\"8\" y=\"20\" font-size=\"15\" font-weight=\"bold\">%s</text>\n"
                  "<text x=\"8\" y=\"37\" fill=\"#57606a\">%s</text>\n",
                  SVG_WIDTH, height, SVG_WIDTH, height, title, title, note ? note : "");
    return svg;
}

char *svg_close(GString *svg) {
    return g_string_free(g_string_append(svg, "</svg>\n"), false);
}

void svg_text(GString *svg, double x, double y, const char *anchor, const char *text) {
    markup_append(svg, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">%s</text>\n", x, y, anchor,
                  text);
}

void svg_upright_text(GString *svg, double x, double y, const char *text) {
    markup_append(
        svg,
        "<text transform=\"translate(%.1f %.1f) rotate(-90)\" text-anchor=\"middle\">%s</text>\n",
        x, y, text);
}

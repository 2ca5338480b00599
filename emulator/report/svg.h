/* The elements of an SVG picture that stands alone or sits in a page. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Appends like printf, with the arguments escaped for XML and HTML. */
void markup_append(GString *out, const char *format, ...) G_GNUC_PRINTF(2, 3);

enum { SVG_WIDTH = 640, SVG_TOP = 56, SVG_LETTER_WIDTH = 7 };
GString *svg_open(const char *title, const char *note, double height);
char *svg_close(GString *svg);
/* `anchor` is "start", "middle" or "end". */
void svg_text(GString *svg, double x, double y, const char *anchor, const char *text);
void svg_upright_text(GString *svg, double x, double y, const char *text);

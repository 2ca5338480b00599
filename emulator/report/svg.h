/* Draws charts as SVG that stands alone or sits in a page. NAN stands for "no value". */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Appends like printf, with the arguments escaped for XML and HTML. */
void markup_append(GString *out, const char *format, ...) G_GNUC_PRINTF(2, 3);

struct chart_point {
    double x, y, ci95;
    bool unstable, off_scale; /* With no `y`, either is marked above the plot. */
};

struct chart_line {
    char *label;
    GArray *points;
    bool is_reference; /* Dashed and grey. */
};

struct chart {
    const char *title, *x_label, *y_label;
    const char *note; /* Under the title, or NULL. */
    GPtrArray *lines;
    bool has_marks;        /* Points are drawn, and not just the line through them. */
    GPtrArray *categories; /* If given, `x` indexes these names and the chart has bars. */
};

GPtrArray *chart_lines_new(void);
/* The line of that label, added if it is new. */
struct chart_line *chart_line(GPtrArray *lines, const char *label);

/* NULL if there is nothing to draw. */
char *svg_chart(const struct chart *chart);

struct heat_map {
    const char *title, *note, *x_label, *y_label;
    GPtrArray *columns, *rows;  /* Their names. */
    struct chart_point *values; /* By row; only `y` and `unstable` count. */
};

char *svg_heat_map(const struct heat_map *map);

/* For the two files that draw. */
enum { SVG_WIDTH = 640, SVG_TOP = 56, SVG_LETTER_WIDTH = 7 };
GString *svg_open(const char *title, const char *note, double height);
char *svg_close(GString *svg);
/* `anchor` is "start", "middle" or "end". */
void svg_text(GString *svg, double x, double y, const char *anchor, const char *text);
void svg_upright_text(GString *svg, double x, double y, const char *text);

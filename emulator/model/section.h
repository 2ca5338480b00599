/* Typed reading of one JSON object of a scenario. The first failure is kept, with the key's path,
 * and later reads return their fallbacks. So a reader asks for its keys in order and checks
 * nothing. A key that no reader asked for is an error. A key set to null counts as absent. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#define EMULATOR_ERROR g_quark_from_static_string("souk-emulator")
enum emulator_error { EMULATOR_ERROR_INPUT };

/* As a fallback number: the key must be given. */
#define REQUIRED NAN

/* Every quantity is finite and at least 0. */
enum unit {
    UNIT_NUMBER,
    UNIT_SHARE,        /* Up to 1: 0.2 or "20%". */
    UNIT_SECONDS,      /* 90 or "1m30s". */
    UNIT_MILLISECONDS, /* 50 or "0.05s". */
    UNIT_BYTES,        /* 1024 or "1 KiB"; also bytes a second. */
};

/* It and all that is read from it live as long as the root. */
struct section;

/* NAN if the text is no such quantity. */
double quantity_parse(const char *text, enum unit unit);

/* Wherever a scenario has a list, a lone value is a list of one, and NULL or null an empty one. */
size_t list_length(const json_t *list);
json_t *list_item(const json_t *list, size_t index);

/* Keeps a reference to `object`. */
struct section *section_new_root(json_t *object);
void section_free_root(struct section *root);
/* Reports the first failure or, with none, the first unknown key. */
bool section_check(struct section *root, GError **error);
/* The fallbacks that were used, by path. The root keeps the reference. */
json_t *section_defaults(const struct section *root);

/* An absent object reads as an empty one, so this is never NULL. */
struct section *section_child(struct section *section, const char *key);
/* A list of objects. A lone object is a list of one. */
size_t section_length(struct section *section, const char *key);
struct section *section_item(struct section *section, const char *key, size_t index);

bool section_has(struct section *section, const char *key);
bool section_has_object(struct section *section, const char *key);
double section_number(struct section *section, const char *key, enum unit unit, double fallback);
/* As section_number, and refuses 0. */
double section_positive(struct section *section, const char *key, enum unit unit, double fallback);
int64_t section_duration_us(struct section *section, const char *key, int64_t fallback_us);
int64_t section_integer(struct section *section, const char *key, int64_t min, int64_t max,
                        int64_t fallback);
bool section_flag(struct section *section, const char *key, bool fallback);
const char *section_text(struct section *section, const char *key, const char *fallback);
/* The index in `names`, which ends with NULL. Letter case does not matter. */
int section_choice(struct section *section, const char *key, const char *const *names,
                   int fallback);
/* A list of numbers; a lone number is a list of one. NULL if absent. */
const double *section_numbers(struct section *section, const char *key, enum unit unit,
                              size_t *count);
/* Whatever is there, or NULL, with no check of the keys inside it. */
json_t *section_json(struct section *section, const char *key);

/* Files are named by keys called "file", and by no others: those are found beside the scenario,
 * and are checked for changes when a sweep resumes. Returns what `load` made of this section's
 * file, or NULL if there is none or it failed. All cells of a sweep share one copy, unchanged. */
typedef void *file_loader(const char *path, GError **error);
const void *section_file(struct section *section, file_loader *load, GDestroyNotify release);
/* Frees every such copy, once no scenario is left. */
void section_forget_files(void);

/* For a reader's own checks. `key` may be NULL for the section as a whole. */
void section_fail(struct section *section, const char *key, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
bool section_failed(const struct section *section);

/* Zeroed memory that is freed with the root. */
void *section_alloc(struct section *section, size_t size);
#define section_new(section, type, count) ((type *)section_alloc(section, sizeof(type) * (count)))

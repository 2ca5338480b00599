/* The values in the API's answers, put into words. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

/* Returned by value, so that `short_id(id).text` can be an argument of printf. */
struct phrase {
    char text[224]; /* Room for a task's name. */
};

struct phrase short_id(const char *id);
/* These are empty for null. */
struct phrase duration_phrase(const json_t *seconds);
struct phrase size_phrase(const json_t *bytes);
/* An ISO 8601 time, in the local zone. */
struct phrase time_phrase(const char *time);
struct phrase number_phrase(long long number);
/* "1 task", "2 tasks". */
struct phrase count_phrase(long long count, const char *noun);

/* An answer's members, or "", 0 and false where it has none. */
const char *text_at(const json_t *object, const char *key);
long long integer_at(const json_t *object, const char *key);
bool true_at(const json_t *object, const char *key);
/* A peer's name, or else its short id. */
struct phrase peer_phrase(const json_t *peer);
/* A task's name: its number, or STEP/NUMBER. */
struct phrase task_phrase(const json_t *task);
/* "at most 3 credits", and what it could cost with remakes if that is more. */
struct phrase cost_phrase(const json_t *job);
/* A list of texts, or of bytes as in util/json_file.h, joined. Free with g_free. */
char *list_text(const json_t *list, const char *separator);
/* The same as words that a shell would read back. */
char *words_text(const json_t *list);

/* What a job is known by: its name, or else its program, or else as a workflow. */
const char *job_label(const json_t *job);
/* What a job's terms ask of a machine, beyond one core. Free with g_free. */
char *needs_text(const json_t *terms);
/* Words that follow the name of a job's standby: "is ready", and so on. */
const char *standby_state_text(const json_t *standby);

/* The NAME = VALUE lines of a submit file, which are its commands and its macros alike. */
#pragma once

#include "job/condor/refusals.h"

#include <stdint.h>

/* What stands for a task's number, when one task is read in place of a whole array. */
#define TASK_NUMBER_MARK "\1"
#define MACRO_NAME_CHARACTERS "._" G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS

struct macro {
    char *name, *value;
    unsigned line; /* 0 for one of a DAG's VARS. */
};

/* The numbers that HTCondor predefines for each task. */
enum counter { COUNTER_CLUSTER, COUNTER_PROCESS, COUNTER_STEP, COUNTER_ITEM_INDEX, COUNTER_COUNT };

struct macros;

/* `file` is the value of $(SUBMIT_FILE). Every counter starts at 0. */
struct macros *macros_new(const char *file);
void macros_free(struct macros *macros);

/* Names match in any letter case, and MY.NAME is stored as +NAME. A value may extend the earlier
 * one, as in `a = $(a) more`. Returns the stored name if it is new, and else NULL. */
const char *macros_define(struct macros *macros, const char *name, const char *value,
                          unsigned line);
/* Makes the macros those of a DAG's node, as DAGMan predefines them. Expanding one whose value
 * would only be known while the DAG runs is an error. */
void macros_predefine_node(struct macros *macros, const char *node, int32_t priority, bool retried);
/* A negative `number` sets TASK_NUMBER_MARK. */
void macros_set_counter(struct macros *macros, enum counter counter, int64_t number);
/* NULL if the file does not define it. */
const struct macro *macros_find(const struct macros *macros, const char *name);
/* The file's macros, in order of line. Free with g_list_free. */
GList *macros_list(const struct macros *macros);

/* Counts the macros that `text` refers to as used. Defining a macro does so for its value. */
void macros_note_uses(struct macros *macros, const char *text);
bool macros_is_used(const struct macros *macros, const char *name);

/* Replaces $(NAME), $(NAME:DEFAULT), $ENV(), $INT() and $F(). Free with g_free. */
char *macros_expand(const struct macros *macros, const char *text, GError **error);
/* The expanded value of a command. It is "" if `macro` is NULL or is refused. Free with g_free. */
char *macros_value(const struct macros *macros, const struct macro *macro,
                   struct refusals *refusals);

/* The ')' that closes the '(' at `open`, or NULL. */
const char *closing_parenthesis(const char *open);
/* Whether `value` is empty or, in any letter case, one of `values`, which stand between blanks. */
bool value_is_among(const char *value, const char *values);

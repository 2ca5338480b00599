/* The placeholders of a recipe's texts, which recipe.h describes. */
#pragma once

#include "job/recipe.h"

/* Fills in one task's values. Everything that it writes, and every search for a column, is charged
 * to `budget`, so that no recipe can cost more than a fixed amount. */
struct template_filler {
    const struct recipe *recipe;
    uint32_t index;
    int64_t budget; /* Negative once it is used up; the results are then cut short. */
};

struct template_filler template_filler_for(const struct recipe *recipe, uint32_t index);
char *template_fill(struct template_filler *filler, const char *text);
/* As template_fill for each item, with {column...} too. */
char **template_fill_list(struct template_filler *filler, char *const *list, GError **error);

/* Whether the text, or any item of the list, has a placeholder. */
bool template_varies(const struct recipe *recipe, const char *text);
bool template_list_varies(const struct recipe *recipe, char *const *list);
/* Whether `text` has the placeholder for a column. */
bool template_uses(const struct recipe *recipe, const char *text, size_t column);
/* Fails if `text` has a word in braces that should be a column's name and is not. */
bool template_check_spelling(const struct recipe *recipe, const char *text, GError **error);

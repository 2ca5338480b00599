/* What a seller's settings put on offer, checked against this machine. */
#pragma once

#include "home/config.h"
#include "runner/commission.h"
#include "sandbox/settings.h"
#include "seller/settings.h"

struct offering {
    struct seller_settings seller;
    struct sandbox_settings sandbox;
    struct slurm_settings slurm; /* Owned; zeroed unless `seller.brokers`. */
    /* What the first two point to. */
    struct machine *machine; /* NULL unless selling. */
    GArray *buyers, *shares;
    GStringChunk *texts;
};

/* Borrows `config` and `vocabulary`. Fails, naming the setting, if one cannot be honoured. */
struct offering *offering_new(const char *home, const struct config *config,
                              const struct vocabulary *vocabulary, GError **error);
void offering_free(struct offering *offering); /* Accepts NULL. */

/* An array of struct id from a CONFIG_PEERS setting. */
GArray *peer_list_new(char *const *texts);
bool peer_list_has(const GArray *list, const struct id *peer);
/* Drops the members of `list` that are in `others`, or with `inside` false those that are not. */
void peer_list_drop(GArray *list, const GArray *others, bool inside);

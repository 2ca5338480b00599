/* What a seller's settings put on offer, checked against this machine. */
#pragma once

#include "home/config.h"
#include "run/sandbox/settings.h"
#include "run/slurm/slurm.h"
#include "seller/settings.h"

struct offering {
    struct seller_settings seller;
    struct sandbox_settings sandbox;
    struct slurm_settings slurm; /* Owned; zeroed unless `seller.brokers`. */
    bool storage_is_free_disk;   /* Which only the runner can work out. */
    /* What the first two point to. */
    struct machine *machine; /* NULL unless selling. */
    GArray *buyers, *shares;
    GStringChunk *texts;
};

/* Borrows `config` and `vocabulary`. Fails, naming the setting, if one cannot be honoured. */
struct offering *offering_new(const char *home, const struct config *config,
                              const struct vocabulary *vocabulary, GError **error);
void offering_free(struct offering *offering); /* Accepts NULL. */

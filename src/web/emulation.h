/* The page's sweep: one `souk emulate` process, its progress, and its report. */
#pragma once

#include "api/exchange.h"

struct emulation;

/* `options` is an object of texts, by the names of the options of `souk emulate`. */
struct emulation *emulation_start(struct daemon *daemon, json_t *options, GError **error);
/* Kills it if it is running. Accepts NULL. */
void emulation_free(struct emulation *emulation);
/* Accepts NULL. */
json_t *emulation_json(const struct emulation *emulation);

handler get_emulation_report;

/* The endpoints at which this peer can be reached. */
#pragma once

#include "home/endpoint.h"

/* Notes where the peer listens and what it advertises, for its next start and for invitations. */
bool endpoint_remember(const char *home, const struct endpoint *listening, const char *advertise,
                       GError **error);
/* Where it last listened. False if it has never started. */
bool endpoint_recall(const char *home, struct endpoint *listening);

/* What others can try, best first: the advertised endpoint, or the one listened on, or else each
 * interface's address and the machine's name. Free with g_strfreev. */
char **endpoint_list_own(const char *home, GError **error);

/* Uploads a result from the store to a URL. It blocks. */
#pragma once

#include "files/store/blobs.h"
#include "market/result.h"

/* PUTs the outputs, stderr and then stdout below URL/TASK_NAME/. Errors are as http_perform's. */
bool url_upload_result(const struct blobs *blobs, const char *url, const char *task_name,
                       const struct public_key *buyer, const struct result *result, GError **error);

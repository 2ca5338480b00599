#include "emulator/virtual/manifest.h"

#include "emulator/virtual/crypto.h"

static struct emulated_manifest decode(const struct result *result) {
    struct emulated_manifest manifest = {0};
    if (result->manifest.size > 0)
        memcpy(&manifest, result->manifest.data, MIN(result->manifest.size, sizeof manifest));
    return manifest;
}

uint64_t manifest_answer(const struct result *result) {
    return decode(result).answer;
}

struct emulated_checkpoint manifest_checkpoint(const struct result *result) {
    struct emulated_checkpoint checkpoint = decode(result).checkpoint;
    checkpoint.done = checkpoint.done > 0 ? MIN(checkpoint.done, 1) : 0;
    return checkpoint;
}

void manifest_add_checkpoint(struct result *result, struct emulated_manifest *manifest,
                             struct emulated_checkpoint checkpoint, uint64_t bytes) {
    *manifest = (struct emulated_manifest){manifest_answer(result), 0, checkpoint};
    result->manifest = (struct bytes){(const uint8_t *)manifest, sizeof *manifest};
    result->file_bytes += bytes;
    result->has_checkpoint = true;
}

static void fill_from_manifest(const struct terms *terms, struct result *result) {
    struct emulated_manifest manifest = decode(result);
    bool counts = terms->step_count > 0 && result_succeeded(result);
    result->held_bytes = counts ? manifest.held_bytes : 0;
    result->made = counts ? random_branch((struct random){0}, manifest.answer).state : 0;
}

struct result manifest_result(const struct terms *terms, const struct run_plan *plan,
                              struct emulated_manifest *manifest) {
    *manifest =
        (struct emulated_manifest){.answer = plan->answer, .held_bytes = plan->temporary_bytes};
    struct result result = {
        .outcome = plan->outcome,
        .code = plan->code,
        .run_us = plan->length_us,
        .cpu_us = plan->length_us,
        .file_bytes = plan->output_bytes,
        .manifest = {(const uint8_t *)manifest, manifest->held_bytes > 0
                                                    ? offsetof(struct emulated_manifest, checkpoint)
                                                    : sizeof manifest->answer},
    };
    fill_from_manifest(terms, &result);
    return result;
}

bool manifest_matches(const struct terms *terms, const struct result *result) {
    struct result expected = *result;
    fill_from_manifest(terms, &expected);
    return result->made == expected.made && result->held_bytes == expected.held_bytes &&
           result->held_bytes <= BLOB_BYTES_MAX &&
           result->has_checkpoint == (decode(result).checkpoint.note != 0);
}

static struct blob blob_of(const struct id *job, uint32_t task, uint64_t answer, uint64_t size,
                           bool is_temporary) {
    uint64_t name[] = {0, task, answer, size, is_temporary};
    memcpy(name, job, sizeof *name);
    struct blob blob = {.size = size};
    crypto_stand_in_hash((struct bytes){(const uint8_t *)name, sizeof name}, &blob.id);
    return blob;
}

struct made_files manifest_files(const struct id *job, uint32_t task, const struct result *result) {
    uint64_t answer = manifest_answer(result);
    return (struct made_files){
        .task = task,
        .known = true,
        .answer = answer,
        .outputs = blob_of(job, task, answer, result->file_bytes, false),
        .temporaries = blob_of(job, task, answer, result->held_bytes, true),
    };
}

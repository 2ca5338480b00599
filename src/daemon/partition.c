#include "daemon/partition.h"

#include "run/slurm/slurm.h"

/* A slot is a job in the queue, which others share. */
enum { DEFAULT_SLOTS_MAX = 256 };

static char **sbatch_options(const struct config *config) {
    g_autoptr(GStrvBuilder) options = g_strv_builder_new();
    g_strv_builder_addv(options, (const char **)config->sbatch_option);
    g_autofree char *partition = g_strconcat("--partition=", config->partition, NULL);
    if (*config->partition)
        g_strv_builder_add(options, partition);
    return g_strv_builder_end(options);
}

bool partition_offer(struct offering *offering, const struct config *config, GError **error) {
    struct slurm_partition partition;
    if (!slurm_describe(config->partition, &partition, error))
        return false;
    struct seller_settings *seller = &offering->seller;
    uint32_t cpus = config->cpus ? (uint32_t)config->cpus : partition.cpus;
    uint32_t node_gpus = g_strv_length(config->gpu);
    seller->slots = config->slots ? (uint32_t)config->slots : MIN(cpus, DEFAULT_SLOTS_MAX);
    seller->capacity.cpus = MAX(cpus, seller->slots);
    seller->capacity.gpus = node_gpus * partition.nodes;
    seller->capacity.ram_bytes = config->ram ? config->ram : partition.ram_bytes;
    seller->largest_run = (struct resources){
        .cpus = MIN(partition.node_cpus, seller->capacity.cpus),
        .gpus = node_gpus,
        .ram_bytes = MIN(partition.node_ram_bytes, seller->capacity.ram_bytes),
        .storage_bytes = seller->capacity.storage_bytes,
    };
    seller->brokers = true;
    offering->slurm = (struct slurm_settings){sibling_path("souk-node"), sbatch_options(config),
                                              partition.minutes_max};
    return true;
}

bool partition_probe(const struct offering *offering, GError **error) {
    return slurm_try(offering->slurm.options, error);
}

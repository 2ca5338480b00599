/* What the bytes of a job's files are counted as. */
#pragma once

enum traffic_kind {
    TRAFFIC_FROM_KEEPER,     /* Inputs, to a seller from whoever holds the job. */
    TRAFFIC_BETWEEN_SELLERS, /* Inputs that one seller passes to another. */
    TRAFFIC_OTHER,           /* Outputs, and inputs on their way to a keeper. */
    TRAFFIC_CHECKPOINTS,
    TRAFFIC_KINDS,
};

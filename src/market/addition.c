#include "market/addition.h"

#include "base/signed.h"

/* A seller gets the whole addition with its first seat of it. So one is kept this small, unless a
 * single task is larger. */
enum { USUAL_BYTES = 8192, CANCELLED_MAX = 1024 };
/* A keeper needs room for all the files of an addition at once. So the tasks after its first bring
 * only this much. */
enum { MORE_FILES_BYTES = 4 << 20 };
/* The most that each part takes, besides its input or path. */
enum { TASK_BYTES = 4, FILE_BYTES = ID_BYTES + 10, CANCELLED_BYTES = 4, FRAME_BYTES = 256 };

G_STATIC_ASSERT(FRAME_BYTES + TASK_BYTES + ADDED_STDIN_BYTES_MAX + ADDED_PATHS_BYTES_MAX +
                    ADDED_FILES_MAX * FILE_BYTES <=
                ADDITION_BYTES_MAX);

void chain_end_wire(struct wire *wire, struct chain_end *end) {
    wire_u32(wire, &end->additions);
    if (end->additions == 0)
        return;
    end->tasks = (uint32_t)wire_number(wire, end->tasks, OPEN_TASKS_MAX);
    wire_u64(wire, &end->mark);
    wire_bool(wire, &end->closed);
}

static void head_wire(struct wire *wire, struct addition *addition) {
    struct addition_request *content = &addition->content;
    const struct chain_end *before = &addition->before;
    wire_signed_kind(wire, SIGNED_ADDITION);
    wire_id(wire, &addition->job);
    chain_end_wire(wire, &addition->before);
    content->task_count =
        (uint32_t)wire_number(wire, content->task_count, USUAL_BYTES / TASK_BYTES);
    addition->file_count =
        (uint32_t)wire_number(wire, addition->file_count, USUAL_BYTES / FILE_BYTES);
    content->cancelled_count = (uint32_t)wire_number(wire, content->cancelled_count, CANCELLED_MAX);
    wire_bool(wire, &content->closes);
    wire_id(wire, &addition->inputs_hash);
    wire_require(wire,
                 before->additions < UINT32_MAX &&
                     content->task_count <= (before->closed ? 0 : OPEN_TASKS_MAX - before->tasks));
}

static void file_wire(struct wire *wire, struct added_file *file) {
    struct bytes path = {(const uint8_t *)file->path, wire->reading ? 0 : strlen(file->path) + 1};
    wire_bytes(wire, &path, ADDED_PATHS_BYTES_MAX);
    wire_require(wire,
                 path.size > 0 && strnlen((const char *)path.data, path.size) == path.size - 1);
    file->path = (const char *)path.data;
    wire_id(wire, &file->blob.id);
    file->blob.size = wire_number(wire, file->blob.size, BLOB_BYTES_MAX);
    wire_bool(wire, &file->executable);
}

static void task_wire(struct wire *wire, struct added_task *task) {
    task->standard_input.size = wire_number(wire, task->standard_input.size, ADDED_STDIN_BYTES_MAX);
    task->file_count = (uint32_t)wire_number(wire, task->file_count, ADDED_FILES_MAX);
}

static void write_content(struct wire *wire, const struct addition_request *content) {
    for (uint32_t i = 0; i < content->task_count; i++) {
        struct added_task task = content->tasks[i];
        task_wire(wire, &task);
        for (uint32_t j = 0; j < task.file_count; j++) {
            struct added_file file = task.files[j];
            file_wire(wire, &file);
        }
    }
    for (uint32_t i = 0; i < content->cancelled_count; i++)
        wire_number(wire, content->cancelled[i], OPEN_TASKS_MAX);
}

/* Fills the arrays that `addition` points to, which are zeroed. */
static void read_content(struct wire *wire, struct addition *addition) {
    const struct addition_request *content = &addition->content;
    struct added_file *file = (struct added_file *)addition->files;
    const struct added_file *end = file + addition->file_count;
    for (uint32_t i = 0; i < content->task_count; i++) {
        struct added_task *task = (struct added_task *)&content->tasks[i];
        task_wire(wire, task);
        wire_require(wire, task->file_count <= end - file);
        task->files = file;
        for (uint32_t j = 0; j < task->file_count && !wire->failed; j++)
            file_wire(wire, file++);
    }
    wire_require(wire, file == end);
    for (uint32_t i = 0; i < content->cancelled_count; i++) {
        wire_u32(wire, (uint32_t *)&content->cancelled[i]);
        wire_require(wire, content->cancelled[i] < addition->after.tasks);
    }
    wire_skip_rest(wire);
}

/* Shares out what follows the statement among the tasks, which have their sizes. */
static bool read_inputs(struct addition *addition) {
    struct added_task *tasks = (struct added_task *)addition->content.tasks;
    size_t end = addition->released_size;
    bool has_none = addition->encoded.size == end;
    for (uint32_t i = 0; i < addition->content.task_count; i++) {
        struct bytes *input = &tasks[i].standard_input;
        addition->is_released |= has_none && input->size > 0;
        input->size = has_none ? 0 : input->size;
        if (input->size > addition->encoded.size - end)
            return false;
        input->data = addition->encoded.data + end;
        end += input->size;
    }
    return end == addition->encoded.size;
}

const struct addition *addition_restore(struct bytes encoded) {
    struct addition head = {0};
    struct wire outer = wire_reader(encoded);
    struct bytes statement = {0};
    wire_bytes(&outer, &statement, ADDITION_BYTES_MAX);
    struct wire wire = signed_reader(statement);
    head_wire(&wire, &head);
    if (outer.failed || wire.failed || encoded.size > ADDITION_BYTES_MAX)
        return NULL;
    const struct addition_request *counts = &head.content;
    struct addition *addition =
        g_atomic_rc_box_alloc0(sizeof head + counts->task_count * sizeof *counts->tasks +
                               head.file_count * sizeof *head.files +
                               counts->cancelled_count * sizeof(uint32_t) + encoded.size);
    *addition = head;
    struct addition_request *content = &addition->content;
    content->tasks = (const void *)(addition + 1);
    addition->files = (const void *)(content->tasks + content->task_count);
    content->cancelled = (const void *)(addition->files + addition->file_count);
    uint8_t *copy =
        memcpy((void *)(content->cancelled + content->cancelled_count), encoded.data, encoded.size);
    wire.start = copy + outer.used - statement.size;
    addition->encoded = (struct bytes){copy, encoded.size};
    addition->statement = (struct bytes){wire.start, statement.size};
    addition->released_size = outer.used;
    uint64_t mark;
    memcpy(&mark, copy + outer.used - SIGNATURE_BYTES, sizeof mark);
    addition->after =
        (struct chain_end){head.before.additions + 1, head.before.tasks + content->task_count,
                           GUINT64_FROM_LE(mark), head.before.closed || content->closes};
    read_content(&wire, addition);
    if (wire_complete(&wire) && read_inputs(addition))
        return addition;
    addition_unref(addition);
    return NULL;
}

static size_t size_of_task(const struct added_task *task) {
    size_t size = TASK_BYTES + task->standard_input.size;
    for (uint32_t i = 0; i < task->file_count; i++)
        size += FILE_BYTES + strlen(task->files[i].path) + 1;
    return size;
}

static bool has_blob(const struct added_task *task, const struct blob *blob) {
    for (uint32_t i = 0; i < task->file_count; i++)
        if (id_equal(&task->files[i].blob.id, &blob->id))
            return true;
    return false;
}

/* The files that a task has and the one before it has not. */
static uint64_t more_files_bytes(const struct added_task *task, const struct added_task *before) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < task->file_count; i++)
        bytes += has_blob(before, &task->files[i].blob) ? 0 : task->files[i].blob.size;
    return bytes;
}

static void take_part(struct addition *addition, struct addition_request *request) {
    struct addition_request *part = &addition->content;
    *part = (struct addition_request){.tasks = request->tasks, .cancelled = request->cancelled};
    size_t size = 0;
    uint64_t files_bytes = 0;
    for (; request->task_count > 0; request->task_count--, request->tasks++) {
        size += size_of_task(request->tasks);
        if (part->task_count > 0)
            files_bytes += more_files_bytes(request->tasks, request->tasks - 1);
        if ((size > USUAL_BYTES && part->task_count > 0) || files_bytes > MORE_FILES_BYTES)
            return;
        part->task_count++;
        addition->file_count += request->tasks->file_count;
    }
    size_t room = (USUAL_BYTES - MIN(size, USUAL_BYTES)) / CANCELLED_BYTES;
    part->cancelled_count = (uint32_t)MIN(request->cancelled_count, MIN(room, CANCELLED_MAX));
    if (part->cancelled_count > 0)
        request->cancelled += part->cancelled_count;
    request->cancelled_count -= part->cancelled_count;
    part->closes = request->closes && request->cancelled_count == 0;
    request->closes &= !part->closes;
}

static struct bytes write_inputs(struct wire *wire, const struct addition_request *content) {
    size_t start = wire->used;
    for (uint32_t i = 0; i < content->task_count; i++) {
        struct bytes input = content->tasks[i].standard_input;
        if (input.size > 0)
            wire_raw(wire, (void *)input.data, input.size);
    }
    return (struct bytes){wire->start + start, wire->used - start};
}

const struct addition *addition_sign(struct env *env, const struct id *job,
                                     const struct chain_end *end,
                                     struct addition_request *request) {
    uint8_t statement_buffer[ADDITION_BYTES_MAX], buffer[ADDITION_BYTES_MAX];
    struct addition addition = {.job = *job, .before = *end};
    take_part(&addition, request);
    struct wire wire = wire_writer(buffer, sizeof buffer);
    env->crypto->hash(env->context, write_inputs(&wire, &addition.content), &addition.inputs_hash);

    wire = wire_writer(statement_buffer, sizeof statement_buffer);
    head_wire(&wire, &addition);
    write_content(&wire, &addition.content);
    struct bytes statement = wire_sign(&wire, env);

    wire = wire_writer(buffer, sizeof buffer);
    wire_bytes(&wire, &statement, ADDITION_BYTES_MAX);
    write_inputs(&wire, &addition.content);
    return wire.failed ? NULL : addition_restore(wire_so_far(&wire));
}

bool addition_is_signed(const struct env *env, const struct addition *addition,
                        const struct call *call) {
    struct id hash;
    env->crypto->hash(env->context,
                      (struct bytes){addition->encoded.data + addition->released_size,
                                     addition->encoded.size - addition->released_size},
                      &hash);
    return call->terms.open && id_equal(&addition->job, &call->id) &&
           (addition->is_released || id_equal(&hash, &addition->inputs_hash)) &&
           signed_by(env->crypto, env->context, addition->statement, &call->buyer);
}

const struct addition *addition_ref(const struct addition *addition) {
    return addition != NULL ? g_atomic_rc_box_acquire((void *)addition) : NULL;
}

void addition_unref(const struct addition *addition) {
    if (addition != NULL)
        g_atomic_rc_box_release((void *)addition);
}

const struct added_task *addition_task(const struct addition *addition, uint32_t task) {
    return addition != NULL && task >= addition->before.tasks && task < addition->after.tasks
               ? &addition->content.tasks[task - addition->before.tasks]
               : NULL;
}

static void note_blob(GArray *blobs, const struct blob *blob, uint32_t task) {
    for (guint i = 0; i < blobs->len; i++) {
        struct added_blob *seen = &g_array_index(blobs, struct added_blob, i);
        if (memcmp(blob, &seen->blob, sizeof *blob) == 0) {
            seen->last_task = task;
            return;
        }
    }
    g_array_append_vals(blobs, &(struct added_blob){*blob, task, task}, 1);
}

GArray *addition_blobs(const struct addition *addition) {
    GArray *blobs = g_array_new(false, false, sizeof(struct added_blob));
    for (uint32_t index = addition->before.tasks; index < addition->after.tasks; index++) {
        const struct added_task *task = addition_task(addition, index);
        for (uint32_t i = 0; i < task->file_count; i++)
            if (task->files[i].blob.size > 0)
                note_blob(blobs, &task->files[i].blob, index);
    }
    return blobs;
}

bool added_task_equal(const struct added_task *a, const struct added_task *b) {
    bool equal =
        bytes_equal(a->standard_input, b->standard_input) && a->file_count == b->file_count;
    for (uint32_t i = 0; equal && i < a->file_count; i++)
        equal = strcmp(a->files[i].path, b->files[i].path) == 0 &&
                id_equal(&a->files[i].blob.id, &b->files[i].blob.id);
    return equal;
}

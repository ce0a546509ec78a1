#include "ops/elementwise/blocks.h"

#include "base/walk.h"

#define BLOCKS_PER_TASK 32

typedef struct block_job {
    const op_call *call;
    block_function *function;
    _Atomic(const char *) *fault;
} block_job;

/* Reads an input in the order of the output that it broadcasts to. */
typedef struct reader {
    const char *data;
    int64_t size, column;
    walk rows;
    sard_string staged[BLOCK_LENGTH]; /* no element is wider than a string */
} reader;

static void reader_start(reader *source, const tensor *input, const tensor *output, int64_t first) {
    source->data = input->data;
    source->size = (int64_t)type_size(input->type);
    walk_start(&source->rows, output, 1, &input);
    walk_seek(&source->rows, first / source->rows.row_length);
    source->column = first % source->rows.row_length;
}

static const void *reader_take(reader *source, int64_t count) {
    walk *rows = &source->rows;
    int64_t step = rows->steps[0];
    for (int64_t done = 0, run; done < count; done += run) {
        if (source->column == rows->row_length) {
            walk_next(rows);
            source->column = 0;
        }
        const char *from = source->data + (rows->offsets[0] + source->column * step) * source->size;
        run = min_i64(count - done, rows->row_length - source->column);
        source->column += run;
        if (run == count && step == 1)
            return from;
        copy_strided((char *)source->staged + done * source->size, 1, from, step, run,
                     (size_t)source->size);
    }
    return source->staged;
}

static void map_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const block_job *job = arguments;
    const tensor *y = job->call->outputs[0];
    reader sources[BLOCK_INPUTS];
    for (int i = 0; i < BLOCK_INPUTS; i++)
        if (op_input(job->call, i))
            reader_start(&sources[i], job->call->inputs[i], y, begin);
    for (int64_t first = begin; first < end; first += BLOCK_LENGTH) {
        block part = {.call = job->call,
                      .count = min_i64(BLOCK_LENGTH, end - first),
                      .output = (char *)y->data + type_bytes(y->type, first)};
        for (int i = 0; i < BLOCK_INPUTS; i++)
            if (op_input(job->call, i))
                part.inputs[i] = reader_take(&sources[i], part.count);
        const char *fault = job->function(&part);
        if (fault) {
            *job->fault = fault;
            return;
        }
    }
}

sard_status map_blocks(const op_call *call, block_function *function) {
    _Atomic(const char *) fault = NULL;
    parallel_ranges(call->runtime->pool, tensor_count(call->outputs[0]),
                    BLOCKS_PER_TASK * BLOCK_LENGTH, map_range,
                    &(block_job){.call = call, .function = function, .fault = &fault});
    const char *message = fault;
    return message ? op_fail(call, "%s", message) : SARD_OK;
}

void block_read(const block *part, int input, bool as_reals, lanes *out) {
    sard_type type = part->call->inputs[input]->type;
    if (as_reals)
        elements_read_float64(type, part->inputs[input], 0, part->count, out->real);
    else
        elements_read_int64(type, part->inputs[input], 0, part->count, out->integer);
}

void block_write(const block *part, bool from_reals, const lanes *in) {
    sard_type type = part->call->outputs[0]->type;
    if (from_reals)
        elements_write_float64(type, part->output, 0, part->count, in->real);
    else
        elements_write_int64(type, part->output, 0, part->count, in->integer);
}

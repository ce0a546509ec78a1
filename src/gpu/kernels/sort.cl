/* A stable sort for TopK, and the scatter that uses it to apply repeated indices in order. */

/* Gives the key of one of a row's entries. A larger key is better. `start` is where the row lies in
 * the input during the first pass, and among the keys after that. */
FUNCTION wide entry_key(const merge_arguments *p, GLOBAL const char *x, GLOBAL const char *keys,
                        int start, int entry) {
    if (!p->is_first)
        return ((GLOBAL const wide *)keys)[start + entry];
    wide key = order_key(x, start + entry * p->step, p->type);
    return p->wants_largest ? key : ~key;
}

/* Each thread finds its entry's rank in the merged run, by a binary search in each other run. */
KERNEL(merge, merge_arguments) {
    int row = ITEM / p.from.count, entry = ITEM % p.from.count;
    if (row >= p.rows.count)
        return;
    int from = offset_in(&p.rows, p.strides[1], row), start = p.is_first ? from : ITEM - entry;
    wide key = entry_key(&p, POINTER(1), POINTER(3), start, entry);
    int run = entry / p.from.run_length, rank = entry % p.from.run_length;
    int first_run = run - run % MERGE_WAYS;
    int end_run = min(first_run + MERGE_WAYS, (p.from.count - 1) / p.from.run_length + 1);
    for (int other = first_run; other < end_run && rank < p.to.run_length; other++) {
        int first = other * p.from.run_length, low = 0;
        int high = other == run ? 0 : min(p.from.run_length, p.from.count - first);
        while (low < high) {
            int middle = low + (high - low) / 2;
            wide rival = entry_key(&p, POINTER(1), POINTER(3), start, first + middle);
            if (rival > key || (rival == key && other < run))
                low = middle + 1;
            else
                high = middle;
        }
        rank += low;
    }
    if (rank >= p.to.run_length)
        return;
    int place = p.is_first ? entry : ((GLOBAL const int *)POINTER(4))[ITEM];
    if (p.is_last) {
        int to = offset_in(&p.rows, p.strides[0], row) + rank * p.result_step;
        store_bits(POINTER(0), to, p.type.size,
                   load_bits(POINTER(1), from + place * p.step, p.type.size));
        store_bits(POINTER(2), to, 8, place);
    } else {
        int to = row * p.to.count + run / MERGE_WAYS * p.to.run_length + rank;
        store_bits(POINTER(0), to, 8, key);
        store_bits(POINTER(2), to, 4, place);
    }
}

/* The result is rounded to its type after every update, as it is on the CPU. */
FUNCTION void apply_update(const scatter_arguments *p, GLOBAL char *result, int to,
                           GLOBAL const char *updates, int from) {
    int size = p->type.size, type = p->type.float_type;
    if (p->code == SCATTER_REPLACE) {
        store_bits(result, to, size, load_bits(updates, from, size));
    } else if (p->type.kind == CLASS_FLOAT) {
        float x = load_float(result, to, type), y = load_float(updates, from, type);
        store_float(result, to, type,
                    p->code == MAP_ADD        ? x + y
                    : p->code == MAP_MULTIPLY ? x * y
                    : p->code == MAP_MAX      ? larger(x, y)
                                              : smaller(x, y));
    } else {
        store_bits(result, to, size,
                   map_integers(p->code, load_integer(result, to, p->type),
                                load_integer(updates, from, p->type)));
    }
}

/* Of the updates that have one target, the first one's thread applies them all in order. Without a
 * reduction, the last one's thread applies only its own. */
KERNEL(scatter, scatter_arguments) {
    if (ITEM >= p.count)
        return;
    GLOBAL const int *targets = (GLOBAL const int *)POINTER(2);
    int item = ITEM / p.slice, element = ITEM % p.slice, target = targets[item];
    int entry = item / p.step % p.length, start = item - entry * p.step;
    int neighbour = p.code == SCATTER_REPLACE ? entry + 1 : entry - 1;
    if (neighbour >= 0 && neighbour < p.length && targets[start + neighbour * p.step] == target)
        return;
    for (; entry < p.length && targets[start + entry * p.step] == target; entry++) {
        int number = (int)load_bits(POINTER(3), start + entry * p.step, 8);
        apply_update(&p, POINTER(0), target + element, POINTER(1),
                     (start + number * p.step) * p.slice + element);
    }
}

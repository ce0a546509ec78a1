/* DFT and STFT, as Stockham's passes with any radix. A thread makes one number of a pass.
 *
 * A number is a float4: its real and imaginary parts, and then their rounding errors. That stands
 * in for the CPU's float64, which OpenCL may lack. In float32 alone, a window's far bins can cancel
 * to exactly zero, and a model that takes the phase as atan(imaginary / real) would give NaN. */

/* Adds a * b to `sum`, and what both operations round away to `error`. */
FUNCTION void add_product(float *sum, float *error, float a, float a_error, float b,
                          float b_error) {
    float product = exact_product(a, b), total = *sum + product, added = total - *sum;
    *error += (*sum - (total - added)) + (product - added) + exact_fma(a, b, -product) +
              (a * b_error + a_error * b);
    *sum = total;
}

/* An input line is cut or padded with zeros to the transform's length. */
FUNCTION float4 load_signal(const fourier_arguments *p, GLOBAL const char *signal,
                            GLOBAL const char *window, int start, int position) {
    int is_reflected = p->is_mirrored && position > p->length / 2;
    position = is_reflected ? p->length - position : position;
    if (position >= p->input_length)
        return splat(0);
    int at = start + position * p->step;
    float weight = p->has_window ? load_float(window, position, p->type) : 1;
    float real = load_float(signal, at, p->type);
    float imaginary = p->is_complex ? load_float(signal, at + p->part_stride, p->type) : 0;
    imaginary = is_reflected ? -imaginary : imaginary;
    float x = exact_product(real, weight), y = exact_product(imaginary, weight);
    return make_float4(x, y, exact_fma(real, weight, -x), exact_fma(imaginary, weight, -y));
}

/* An infinite number's error is NaN. */
FUNCTION float corrected(float x, float error) {
    return error == error ? x + error : x;
}

/* Before a pass, a line holds the transform of each residue of its positions, one after another. */
KERNEL(fourier, fourier_arguments) {
    if (ITEM >= p.count)
        return;
    int line = ITEM / p.bins, joined = p.done * p.radix, residues = p.length / joined;
    int residue = ITEM % p.bins / joined, bin = ITEM % p.bins % joined;
    int start =
        p.done == 1 ? offset_in(&p.lines, p.line_strides, line) : line * p.length + bin % p.done;
    float real = 0, imaginary = 0, real_error = 0, imaginary_error = 0;
    NO_UNROLL
    for (int i = 0, turn = 0; i < p.radix; i++) {
        int source = residue + i * residues;
        float4 x = p.done == 1 ? load_signal(&p, POINTER(1), POINTER(3), start, source)
                               : ((GLOBAL const float4 *)POINTER(1))[start + source * p.done];
        float4 root = ((GLOBAL const float4 *)POINTER(2))[turn];
        add_product(&real, &real_error, x.x, x.z, root.x, root.z);
        add_product(&real, &real_error, -x.y, -x.w, root.y, root.w);
        add_product(&imaginary, &imaginary_error, x.x, x.z, root.y, root.w);
        add_product(&imaginary, &imaginary_error, x.y, x.w, root.x, root.z);
        turn += bin * residues;
        turn -= turn >= p.length ? p.length : 0;
    }
    if (residues > 1) {
        ((GLOBAL float4 *)POINTER(0))[ITEM] =
            make_float4(real, imaginary, real_error, imaginary_error);
        return;
    }
    int parts = p.is_mirrored ? 1 : 2;
    store_float(POINTER(0), ITEM * parts, p.type, corrected(real, real_error) / p.divisor);
    if (parts == 2)
        store_float(POINTER(0), ITEM * 2 + 1, p.type,
                    corrected(imaginary, imaginary_error) / p.divisor);
}

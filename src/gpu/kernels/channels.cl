/* BatchNormalization and LRN, with one thread for each element. */

KERNEL(normalize_channels, channels_arguments) {
    if (ITEM >= p.count)
        return;
    int channel = ITEM / p.channel_stride % p.channels;
    float x = load_float(POINTER(1), ITEM, p.types[1]);
    if (p.is_lrn) {
        int last = min(p.after, p.channels - 1 - channel);
        float squares = 0;
        for (int i = -min(p.before, channel); i <= last; i++) {
            float neighbour = load_float(POINTER(1), ITEM + i * p.channel_stride, p.types[1]);
            squares = fmaf(neighbour, neighbour, squares);
        }
        x /= powf(fmaf(p.scale, squares, p.epsilon), p.power);
    } else {
        x -= load_float(POINTER(4), channel, p.types[4]);
        x /= sqrtf(load_float(POINTER(5), channel, p.types[5]) + p.epsilon);
        x = fmaf(x, load_float(POINTER(2), channel, p.types[2]),
                 load_float(POINTER(3), channel, p.types[3]));
    }
    store_float(POINTER(0), ITEM, p.types[0], x);
}

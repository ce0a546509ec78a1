/* Trilu, for elements of any size. */

KERNEL(triangle, triangle_arguments) {
    if (ITEM >= p.space.count)
        return;
    wide shift = p.has_shift ? load_bits(POINTER(2), 0, 8) : 0;
    wide diagonal = ITEM % p.width - ITEM / p.width % p.height, bits = 0;
    if (p.is_upper ? diagonal >= shift : diagonal <= shift)
        bits = load_bits(POINTER(1), offset_in(&p.space, p.strides[1], ITEM), p.element_size);
    store_bits(POINTER(0), ITEM, p.element_size, bits);
}

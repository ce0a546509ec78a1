/* Decodes a PNG's pixels through libpng. */
#include "image/decoders.h"

#include "frontend/failure.h"

#include <png.h>
#include <string.h>

typedef struct png_source {
    const uint8_t *data;
    size_t size;
    sard_error *error;
} png_source;

static void on_error(png_structp codec, png_const_charp message) {
    const png_source *source = png_get_error_ptr(codec);
    error_write(source->error, "cannot read the PNG: %s", message);
    png_longjmp(codec, 1);
}

/* Warnings are about chunks that do not affect the pixels, such as colour profiles. */
static void on_warning(png_structp codec, png_const_charp message) {
    (void)codec;
    (void)message;
}

static void on_read(png_structp codec, png_bytep target, size_t size) {
    png_source *source = png_get_io_ptr(codec);
    if (size > source->size)
        png_error(codec, "it is cut short");
    memcpy(target, source->data, size);
    source->data += size;
    source->size -= size;
}

static sard_status read_pixels(png_structp codec, png_infop info, png_source *source,
                               image *result) {
    png_set_read_fn(codec, source, on_read);
    png_set_user_limits(codec, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* image_create has the limit */
    png_set_keep_unknown_chunks(codec, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(codec, info);
    TRY(image_create(png_get_image_width(codec, info), png_get_image_height(codec, info), 3, result,
                     source->error));
    png_set_expand(codec);
    png_set_strip_16(codec);
    png_set_strip_alpha(codec);
    png_set_gray_to_rgb(codec);
    int pass_count = png_set_interlace_handling(codec);
    png_read_update_info(codec, info);
    size_t row_size = (size_t)3 * (size_t)result->width;
    if (png_get_rowbytes(codec, info) != row_size)
        png_error(codec, "its pixel format is unknown");
    for (int pass = 0; pass < pass_count; pass++)
        for (size_t y = 0; y < (size_t)result->height; y++)
            png_read_row(codec, result->pixels + y * row_size, NULL);
    return SARD_OK;
}

/* This is a function of its own because longjmp may clobber the variables beside a setjmp. */
static sard_status run_decoder(png_structp codec, png_infop info, png_source *source,
                               image *result) {
    if (setjmp(png_jmpbuf(codec)))
        return SARD_INVALID_FILE;
    return read_pixels(codec, info, source, result);
}

sard_status decode_png(const uint8_t *data, size_t size, image *result, int *orientation,
                       sard_error *error) {
    png_source source = {.data = data, .size = size, .error = error};
    png_structp codec =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, &source, on_error, on_warning);
    png_infop info = codec ? png_create_info_struct(codec) : NULL;
    sard_status status = info ? run_decoder(codec, info, &source, result) : OUT_OF_MEMORY(error);
    png_destroy_read_struct(&codec, &info, NULL);
    return status == SARD_OK ? png_orientation(data, size, orientation, error) : status;
}

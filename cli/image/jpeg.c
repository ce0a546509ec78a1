/* Decodes and encodes JPEG through libjpeg-turbo. */
#include "image/decoders.h"

#include "frontend/failure.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* These need <stdio.h> first, and jerror.h needs jpeglib.h. */
#include <jpeglib.h>

#include <jerror.h>

enum {
    /* Each scan is a pass over the whole picture, and a small file can hold thousands. */
    MAX_SCANS = 500,
    ENCODE_QUALITY = 85
};

/* libjpeg reports an error by calling a function that must not return. */
typedef struct error_trap {
    struct jpeg_error_mgr manager;
    jmp_buf jump;
    sard_error *error;
} error_trap;

static void on_error(j_common_ptr codec) {
    error_trap *trap = (error_trap *)codec->err;
    char message[JMSG_LENGTH_MAX];
    trap->manager.format_message(codec, message);
    if (trap->manager.msg_code == JWRN_JPEG_EOF)
        error_write(trap->error, "the JPEG is cut short");
    else
        error_write(trap->error, "cannot read the JPEG: %s", message);
    longjmp(trap->jump, 1);
}

/* libjpeg only warns about missing data, and fills the gap with grey. */
static void on_message(j_common_ptr codec, int level) {
    int code = codec->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER))
        on_error(codec);
}

static void on_progress(j_common_ptr codec) {
    if (((j_decompress_ptr)codec)->input_scan_number <= MAX_SCANS)
        return;
    error_trap *trap = (error_trap *)codec->err;
    error_write(trap->error, "the JPEG is past the limit of %d scans", MAX_SCANS);
    longjmp(trap->jump, 1);
}

static struct jpeg_error_mgr *prepare_trap(error_trap *trap, sard_error *error) {
    jpeg_std_error(&trap->manager);
    trap->manager.error_exit = on_error;
    trap->manager.emit_message = on_message;
    trap->error = error;
    return &trap->manager;
}

static bool has_prefix(jpeg_saved_marker_ptr marker, const char *prefix, size_t size) {
    return marker->data_length >= size && memcmp(marker->data, prefix, size) == 0;
}

/* EXIF data may continue over several segments. Of several XMP packets, the last counts. */
static int find_orientation(j_decompress_ptr codec) {
    static const char exif_prefix[] = "Exif\0", xmp_prefix[] = "http://ns.adobe.com/xap/1.0/";
    size_t capacity = 1, exif_size = 0;
    for (jpeg_saved_marker_ptr marker = codec->marker_list; marker; marker = marker->next)
        capacity += marker->data_length;
    uint8_t *exif = codec->mem->alloc_large((j_common_ptr)codec, JPOOL_IMAGE, capacity);
    int from_xmp = ORIENTATION_ABSENT;
    for (jpeg_saved_marker_ptr marker = codec->marker_list; marker; marker = marker->next) {
        if (has_prefix(marker, xmp_prefix, sizeof xmp_prefix)) {
            from_xmp = xmp_orientation(marker->data, marker->data_length);
        } else if (has_prefix(marker, exif_prefix, sizeof exif_prefix)) {
            size_t size = marker->data_length - sizeof exif_prefix;
            memcpy(exif + exif_size, marker->data + sizeof exif_prefix, size);
            exif_size += size;
        }
    }
    int from_exif = exif_orientation(exif, exif_size);
    return from_exif != ORIENTATION_ABSENT ? from_exif : from_xmp;
}

/* CMYK JPEGs follow Adobe in storing 255 for no ink. */
static void convert_cmyk(const uint8_t *cmyk, uint8_t *rgb, size_t width) {
    for (size_t x = 0; x < width; x++, cmyk += 4)
        for (int channel = 0; channel < 3; channel++)
            *rgb++ = (uint8_t)((cmyk[channel] * cmyk[3] + 127) / 255);
}

static sard_status read_pixels(j_decompress_ptr codec, image *result, sard_error *error) {
    bool is_cmyk = codec->num_components == 4;
    codec->out_color_space = is_cmyk ? JCS_CMYK : JCS_RGB;
    TRY(image_create(codec->image_width, codec->image_height, 3, result, error));
    JSAMPARRAY inks =
        codec->mem->alloc_sarray((j_common_ptr)codec, JPOOL_IMAGE, 4 * codec->image_width, 1);
    jpeg_start_decompress(codec);
    while (codec->output_scanline < codec->output_height) {
        uint8_t *row = result->pixels + (size_t)3 * codec->output_width * codec->output_scanline;
        jpeg_read_scanlines(codec, is_cmyk ? inks : &row, 1);
        if (is_cmyk)
            convert_cmyk(inks[0], row, codec->output_width);
    }
    return SARD_OK;
}

/* The codec belongs to the caller because longjmp may clobber this function's variables. */
static sard_status run_decoder(j_decompress_ptr codec, const uint8_t *data, size_t size,
                               image *result, int *orientation) {
    error_trap *trap = (error_trap *)codec->err;
    struct jpeg_progress_mgr progress = {.progress_monitor = on_progress};
    if (setjmp(trap->jump))
        return SARD_INVALID_FILE;
    jpeg_create_decompress(codec);
    codec->progress = &progress;
    jpeg_mem_src(codec, data, size);
    jpeg_save_markers(codec, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(codec, TRUE);
    *orientation = find_orientation(codec);
    sard_status status = read_pixels(codec, result, trap->error);
    codec->progress = NULL;
    return status;
}

sard_status decode_jpeg(const uint8_t *data, size_t size, image *result, int *orientation,
                        sard_error *error) {
    error_trap trap;
    struct jpeg_decompress_struct codec = {.err = prepare_trap(&trap, error)};
    sard_status status = run_decoder(&codec, data, size, result, orientation);
    jpeg_destroy_decompress(&codec);
    return status;
}

static sard_status run_encoder(j_compress_ptr codec, const image *picture, uint8_t **data,
                               unsigned long *size) {
    if (setjmp(((error_trap *)codec->err)->jump))
        return SARD_OUT_OF_MEMORY;
    jpeg_create_compress(codec);
    jpeg_mem_dest(codec, data, size);
    codec->image_width = (JDIMENSION)picture->width;
    codec->image_height = (JDIMENSION)picture->height;
    codec->input_components = 3;
    codec->in_color_space = JCS_RGB;
    jpeg_set_defaults(codec);
    jpeg_set_quality(codec, ENCODE_QUALITY, TRUE);
    jpeg_start_compress(codec, TRUE);
    while (codec->next_scanline < codec->image_height) {
        uint8_t *row = picture->pixels + (size_t)3 * codec->image_width * codec->next_scanline;
        jpeg_write_scanlines(codec, &row, 1);
    }
    jpeg_finish_compress(codec);
    return SARD_OK;
}

sard_status image_encode_jpeg(const image *picture, uint8_t **data, size_t *size,
                              sard_error *error) {
    unsigned long length = 0;
    *data = NULL;
    error_trap trap;
    struct jpeg_compress_struct codec = {.err = prepare_trap(&trap, error)};
    sard_status status = run_encoder(&codec, picture, data, &length);
    if (status != SARD_OK && *data)
        codec.dest->term_destination(&codec); /* it may have moved the buffer */
    jpeg_destroy_compress(&codec);
    *size = length;
    if (status == SARD_OK)
        return SARD_OK;
    free(*data);
    *data = NULL;
    return OUT_OF_MEMORY(error);
}

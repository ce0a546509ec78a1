/* Decodes the first page of a TIFF through libtiff. */
#include "image/decoders.h"

#include "frontend/failure.h"

#include <stdlib.h>
#include <string.h>
#include <tiffio.h>

enum {
    /* A strip or a tile may be larger than the picture needs, but not by more than this. */
    MOST_SPARE_BYTES = 64 << 20,
    MOST_BYTES_PER_PIXEL = 16
};

typedef struct tiff_source {
    const uint8_t *data;
    uint64_t size, position;
    bool is_cut_short;
    char complaint[1024]; /* libtiff's first; TIFFRGBAImageBegin needs this much room */
} tiff_source;

static void on_error(thandle_t handle, const char *function, const char *format, va_list values) {
    (void)function;
    tiff_source *source = handle;
    if (source && !source->complaint[0])
        vsnprintf(source->complaint, sizeof source->complaint, format, values);
}

static tmsize_t on_read(thandle_t handle, void *target, tmsize_t wanted) {
    tiff_source *source = handle;
    uint64_t left = source->position < source->size ? source->size - source->position : 0;
    size_t size = (uint64_t)wanted < left ? (size_t)wanted : left;
    source->is_cut_short |= size < (size_t)wanted;
    if (size > 0)
        memcpy(target, source->data + source->position, size);
    source->position += size;
    return (tmsize_t)size;
}

static toff_t on_seek(thandle_t handle, toff_t offset, int origin) {
    tiff_source *source = handle;
    uint64_t start = origin == SEEK_CUR ? source->position : origin == SEEK_END ? source->size : 0;
    return source->position = start + offset;
}

static toff_t on_size(thandle_t handle) {
    return ((const tiff_source *)handle)->size;
}

static int on_close(thandle_t handle) {
    (void)handle;
    return 0;
}

static sard_status refuse(const tiff_source *source, sard_error *error) {
    if (source->is_cut_short)
        return fail(error, SARD_INVALID_FILE, "the TIFF is damaged or cut short");
    return fail(error, SARD_INVALID_FILE, "cannot read the TIFF: %s", source->complaint);
}

/* libtiff multiplies the colours by alpha, unless it believes that this has been done. Returns
 * whether it really has. */
static bool keep_colours(TIFF *file) {
    uint16_t count = 0, *kinds = NULL;
    if (!TIFFGetField(file, TIFFTAG_EXTRASAMPLES, &count, &kinds) || count == 0)
        return false;
    bool is_premultiplied = kinds[0] == EXTRASAMPLE_ASSOCALPHA;
    if (kinds[0] == EXTRASAMPLE_UNASSALPHA)
        kinds[0] = EXTRASAMPLE_ASSOCALPHA;
    return is_premultiplied;
}

static void drop_alpha(const uint32_t *raster, bool is_premultiplied, image *result) {
    uint8_t *target = result->pixels;
    for (size_t i = 0; i < (size_t)result->width * (size_t)result->height; i++) {
        uint32_t alpha = is_premultiplied ? TIFFGetA(raster[i]) : 255;
        for (int shift = 0; shift < 24; shift += 8) {
            uint32_t colour = alpha ? (raster[i] >> shift & 255) * 255 / alpha : 0;
            *target++ = (uint8_t)(colour < 255 ? colour : 255);
        }
    }
}

static sard_status read_pixels(TIFF *file, tiff_source *source, image *result, sard_error *error) {
    uint32_t width = 0, height = 0;
    TIFFGetField(file, TIFFTAG_IMAGEWIDTH, &width);
    TIFFGetField(file, TIFFTAG_IMAGELENGTH, &height);
    TRY(image_create(width, height, 3, result, error));
    size_t count = (size_t)width * height;
    uint64_t piece = TIFFIsTiled(file) ? TIFFTileSize64(file) : TIFFStripSize64(file);
    if (piece > count * MOST_BYTES_PER_PIXEL + MOST_SPARE_BYTES)
        return fail(error, SARD_INVALID_FILE, "the TIFF's tiles are far larger than its picture");
    bool is_premultiplied = keep_colours(file);
    TIFFRGBAImage reader;
    source->is_cut_short = false; /* so far, it has lacked only what it can do without */
    if (!TIFFRGBAImageBegin(&reader, file, 1, source->complaint))
        return refuse(source, error);
    source->complaint[0] = '\0';
    reader.req_orientation = reader.orientation;
    for (int sample = 0; reader.Bitdepth16To8 && sample <= UINT16_MAX; sample++)
        reader.Bitdepth16To8[sample] = (uint8_t)(sample >> 8);
    uint32_t *raster = calloc(count, sizeof *raster);
    sard_status status = raster ? SARD_OK : OUT_OF_MEMORY(error);
    if (raster && (!TIFFRGBAImageGet(&reader, raster, width, height) || source->complaint[0]))
        status = refuse(source, error);
    if (status == SARD_OK)
        drop_alpha(raster, is_premultiplied, result);
    free(raster);
    TIFFRGBAImageEnd(&reader);
    return status;
}

static int find_orientation(TIFF *file) {
    uint16_t stated = 0;
    uint32_t size = 0;
    const uint8_t *packet = NULL;
    if (TIFFGetField(file, TIFFTAG_ORIENTATION, &stated))
        return stated; /* libtiff keeps only 1 to 8 */
    return TIFFGetField(file, TIFFTAG_XMLPACKET, &size, &packet) && packet
               ? xmp_orientation(packet, size)
               : ORIENTATION_ABSENT;
}

sard_status decode_tiff(const uint8_t *data, size_t size, image *result, int *orientation,
                        sard_error *error) {
    TIFFSetWarningHandler(NULL);
    TIFFSetErrorHandler(NULL);
    TIFFSetErrorHandlerExt(on_error);
    tiff_source source = {.data = data, .size = size};
    /* In this mode nothing is written or mapped. */
    TIFF *file = TIFFClientOpen("the file", "rm", &source, on_read, on_read, on_seek, on_close,
                                on_size, NULL, NULL);
    if (!file)
        return refuse(&source, error);
    *orientation = find_orientation(file);
    sard_status status = read_pixels(file, &source, result, error);
    TIFFClose(file);
    return status;
}

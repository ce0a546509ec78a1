/* Decodes a WebP through libwebp. Of an animation, it takes the first frame. */
#include "image/decoders.h"

#include "frontend/failure.h"

#include <webp/decode.h>
#include <webp/demux.h>

static int chunk_orientation(const WebPDemuxer *file, const char *name,
                             int (*read)(const uint8_t *, size_t)) {
    WebPChunkIterator found;
    if (!WebPDemuxGetChunk(file, name, 1, &found))
        return ORIENTATION_ABSENT;
    int orientation = read(found.chunk.bytes, found.chunk.size);
    WebPDemuxReleaseChunkIterator(&found);
    return orientation;
}

static sard_status read_pixels(const WebPDemuxer *file, image *result, sard_error *error) {
    TRY(image_create(WebPDemuxGetI(file, WEBP_FF_CANVAS_WIDTH),
                     WebPDemuxGetI(file, WEBP_FF_CANVAS_HEIGHT), 3, result, error));
    WebPIterator frame;
    if (!WebPDemuxGetFrame(file, 1, &frame))
        return fail(error, SARD_INVALID_FILE, "the WebP has no frame");
    /* The demuxer has checked that the frame lies within the canvas. */
    size_t row_size = 3 * (size_t)result->width;
    size_t start = (size_t)frame.y_offset * row_size + 3 * (size_t)frame.x_offset;
    bool is_read =
        WebPDecodeRGBInto(frame.fragment.bytes, frame.fragment.size, result->pixels + start,
                          row_size * (size_t)result->height - start, (int)row_size) != NULL;
    WebPDemuxReleaseIterator(&frame);
    return is_read ? SARD_OK : fail(error, SARD_INVALID_FILE, "the WebP is damaged");
}

sard_status decode_webp(const uint8_t *data, size_t size, image *result, int *orientation,
                        sard_error *error) {
    WebPDemuxer *file = WebPDemux(&(WebPData){.bytes = data, .size = size});
    if (!file)
        return fail(error, SARD_INVALID_FILE, "the WebP is damaged or cut short");
    *orientation = chunk_orientation(file, "EXIF", exif_orientation);
    if (*orientation == ORIENTATION_ABSENT)
        *orientation = chunk_orientation(file, "XMP ", xmp_orientation);
    sard_status status = read_pixels(file, result, error);
    WebPDemuxDelete(file);
    return status;
}

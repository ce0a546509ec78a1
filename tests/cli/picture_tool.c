/* Shows the tests the pixels that `sard classify` works on.
 *
 *   picture_tool CHANNELS [WIDTH HEIGHT LEFT TOP WINDOW_WIDTH WINDOW_HEIGHT] < PICTURE > PNM */
#include "classify/pictures.h"
#include "frontend/failure.h"

#include <stdio.h>
#include <stdlib.h>

static void print_pnm(const image *picture) {
    printf("P%d %d %d 255\n", picture->channels == 1 ? 5 : 6, picture->width, picture->height);
    fwrite(picture->pixels, (size_t)picture->channels,
           (size_t)picture->width * (size_t)picture->height, stdout);
}

static sard_status convert(int count, char **words, image *picture, sard_error *error) {
    int numbers[7] = {0};
    for (int i = 0; i < count && i < 7; i++)
        numbers[i] = (int)strtol(words[i], NULL, 10);
    TRY(picture_load("-", picture, error));
    if (numbers[0] == 1)
        image_make_grey(picture);
    if (count == 7) {
        image_window window = {numbers[3], numbers[4], numbers[5], numbers[6]};
        image resized;
        TRY(image_resize(picture, numbers[1], numbers[2], window, &resized, error));
        image_free(picture);
        *picture = resized;
    }
    print_pnm(picture);
    return SARD_OK;
}

int main(int argc, char **argv) {
    sard_error error;
    image picture = {0};
    sard_status status = convert(argc - 1, argv + 1, &picture, &error);
    image_free(&picture);
    if (status != SARD_OK)
        fprintf(stderr, "%s\n", error.message);
    return status != SARD_OK;
}

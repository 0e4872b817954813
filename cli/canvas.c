#include "canvas.h"

#include <ctype.h>
#include <string.h>

enum { GLYPH_COLUMNS = 5, GLYPH_DOTS = 35, DOT = 2 };

/* Seven rows of five bits, the top left dot highest. Any other character is a space. */
static const char letters[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ.-+%";
static const uint64_t glyphs[sizeof letters - 1] = {
    0x3A33AE62E, 0x11842108E, 0x3A211111F, 0x78217043E, 0x08CA97C42, 0x7E1E0862E, 0x3A10F462E, 0x7C2221084,
    0x3A317462E, 0x3A317842E, 0x3A31FC631, 0x7A31F463E, 0x3A308422E, 0x7A318C63E, 0x7E10F421F, 0x7E10F4210,
    0x3A30BC62E, 0x4631FC631, 0x38842108E, 0x04210862E, 0x4654C5251, 0x42108421F, 0x4775AC631, 0x4739ACE71,
    0x3A318C62E, 0x7A31F4210, 0x3A318D64D, 0x7A31F5251, 0x3E107043E, 0x7C8421084, 0x46318C62E, 0x46318A944,
    0x4631AD771, 0x462A22A31, 0x462A21084, 0x7C222221F, 0x00000018C, 0x000070000, 0x0084F9080, 0x672222273};

void canvas_fill(const canvas *image, int x, int y, int width, int height, colour shade) {
    for (int row = y < 0 ? 0 : y; row < y + height && row < image->height; row++)
        for (int column = x < 0 ? 0 : x; column < x + width && column < image->width; column++)
            image->pixels[row * image->width + column] = shade;
}

void canvas_line(const canvas *image, const double from[2], const double to[2], colour shade) {
    const int along = fabs(to[1] - from[1]) > fabs(to[0] - from[0]), across = 1 - along;
    const int size[2] = {image->width, image->height};
    const double slope =
        to[along] == from[along] ? 0 : (to[across] - from[across]) / (to[along] - from[along]);
    const double first = fmax(round(fmin(from[along], to[along])), 0),
                 last = round(fmax(from[along], to[along]));
    for (int step = (int)fmin(first, size[along]); step <= fmin(last, size[along]); step++) {
        const double other = round(from[across] + (step - from[along]) * slope);
        if (other >= 0 && other <= size[across])
            canvas_fill(image, (along ? (int)other : step) - 1, (along ? step : (int)other) - 1, 2, 2, shade);
    }
}

void canvas_text(const canvas *image, int x, int y, const char *text, colour shade) {
    for (; *text; text++, x += LETTER_WIDTH) {
        const char *letter = strchr(letters, toupper((unsigned char)*text));
        for (int dot = 0; letter && dot < GLYPH_DOTS; dot++)
            if (glyphs[letter - letters] >> (GLYPH_DOTS - 1 - dot) & 1)
                canvas_fill(image, x + dot % GLYPH_COLUMNS * DOT, y + dot / GLYPH_COLUMNS * DOT, DOT, DOT,
                            shade);
    }
}

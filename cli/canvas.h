/* An RGB image, and drawing on it. What falls outside is clipped. */
#ifndef CLI_CANVAS_H
#define CLI_CANVAS_H

#include "outputs.h"

enum { LETTER_WIDTH = 12, LETTER_HEIGHT = 14 };

typedef struct canvas {
    int width, height;
    colour *pixels;
} canvas;

void canvas_fill(const canvas *image, int x, int y, int width, int height, colour shade);

/* Two pixels wide, between two (x, y). */
void canvas_line(const canvas *image, const double from[2], const double to[2], colour shade);

/* In capitals. (x, y) is the top left corner. */
void canvas_text(const canvas *image, int x, int y, const char *text, colour shade);

/* canvas_png.c, which the Python package's copy of the tool lacks. */
extern const bool canvas_has_png;
vxc_status canvas_write_png(const canvas *image, FILE *file);

/* Whether canvas_write_png() wrote the file. */
bool canvas_wrote(const char *path);

#endif

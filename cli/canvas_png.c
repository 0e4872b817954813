/* A canvas as a PNG file. */
#include <png.h>
#include <string.h>
#include <sys/stat.h>

#include "canvas.h"

const bool canvas_has_png = true;

/* The text by which the tool knows its own pictures. */
static char mark_key[] = "Software", mark_text[] = "voxconv";

static void on_png_error(png_structp png, const char *message) {
    vxc_fail(VXC_ERR_IO, "cannot write the picture: %s", message);
    png_longjmp(png, 1);
}

static void on_png_warning(png_structp png, const char *message) { (void)png, (void)message; }

static vxc_status encode(const canvas *image, FILE *file, png_structp png, png_infop info) {
    REQUIRE_MEMORY(info);
    if (setjmp(png_jmpbuf(png))) return VXC_ERR_IO;
    png_init_io(png, file);
    png_set_IHDR(png, info, (png_uint_32)image->width, (png_uint_32)image->height, 8, PNG_COLOR_TYPE_RGB,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_set_sRGB(png, info, PNG_sRGB_INTENT_PERCEPTUAL);
    png_set_text(png, info,
                 &(png_text){.compression = PNG_TEXT_COMPRESSION_NONE, .key = mark_key, .text = mark_text},
                 1);
    png_write_info(png, info);
    for (int row = 0; row < image->height; row++)
        png_write_row(png, (png_const_bytep)&image->pixels[row * image->width]);
    png_write_end(png, NULL);
    return VXC_OK;
}

vxc_status canvas_write_png(const canvas *image, FILE *file) {
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, on_png_error, on_png_warning);
    png_infop info = png_create_info_struct(png);
    vxc_status status = encode(image, file, png, info);
    png_destroy_write_struct(&png, &info);
    return status;
}

static bool has_mark(FILE *file, png_structp png, png_infop info) {
    if (setjmp(png_jmpbuf(png))) return false;
    png_init_io(png, file);
    png_read_info(png, info);
    png_textp texts = NULL;
    for (int i = png_get_text(png, info, &texts, NULL); i-- > 0;)
        if (strcmp(texts[i].key, mark_key) == 0 && strcmp(texts[i].text, mark_text) == 0) return true;
    return false;
}

bool canvas_wrote(const char *path) {
    struct stat about;
    FILE *file = stat(path, &about) == 0 && S_ISREG(about.st_mode) ? fopen(path, "rb") : NULL;
    if (!file) return false;
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, on_png_error, on_png_warning);
    png_infop info = png_create_info_struct(png);
    bool ours = info && has_mark(file, png, info);
    png_destroy_read_struct(&png, &info, NULL);
    fclose(file);
    return ours;
}

/* The labels or boxes seen from above, x to the right and y up, with a scale bar and a legend. */
#include <stdlib.h>

#include "boxes.h"
#include "canvas.h"

enum {
    WIDTH = 1400,
    MARGIN = 20,
    SPAN = WIDTH - 2 * MARGIN,
    MAX_SAMPLES = 1 << 16,
    LEGEND_TEXT = 48,
    LEGEND_ENTRIES = 32,
    LINE = 24
};

static const colour background = {{16, 18, 24}}, ink = {{225, 228, 235}};

typedef struct view {
    double low[3], high[3];
    double scale; /* pixels in a unit */
    int height;   /* of the map, with its margins */
    int dot;      /* a point's edge in pixels */
} view;

static int compare_doubles(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* The range of the labelled points on an axis, less far strays, which would shrink the rest to a speck. */
static void find_range(const labelled_cloud *c, int64_t labelled, int axis, double *samples, view *v) {
    vxc_tensor positions = c->positions;
    int64_t step = labelled / MAX_SAMPLES + 1, seen = 0, count = 0;
    for (int64_t i = 0; i < positions.rows; i++)
        if (c->result->labels[i] != DROPPED && seen++ % step == 0)
            samples[count++] = ((const double *)positions.data)[3 * i + axis];
    if (!count) return;
    qsort(samples, (size_t)count, sizeof *samples, compare_doubles);
    double low = samples[count / 100], high = samples[count - 1 - count / 100], slack = (high - low) / 10;
    v->low[axis] = fmax(samples[0], low - slack);
    v->high[axis] = fmin(samples[count - 1], high + slack);
}

static vxc_status choose_view(const labelled_cloud *c, view *v) {
    int64_t labelled = 0; /* The tally may count boxes, or a whole survey of which these are a sample. */
    for (int64_t i = 0; i < c->positions.rows; i++) labelled += c->result->labels[i] != DROPPED;
    double *samples = malloc(MAX_SAMPLES * sizeof *samples);
    REQUIRE_MEMORY(samples);
    for (int axis = 0; axis < 3; axis++) find_range(c, labelled, axis, samples, v);
    free(samples);
    for (int64_t row = 0; c->result->boxes && row < c->result->rows; row++) {
        const double *box = c->result->boxes + row * c->result->channels;
        for (int axis = 0; axis < 2; axis++) { /* No box is a stray. */
            v->low[axis] = fmin(v->low[axis], box[BOX_CENTRE + axis]);
            v->high[axis] = fmax(v->high[axis], box[BOX_CENTRE + axis]);
        }
    }
    double across = v->high[0] - v->low[0], down = v->high[1] - v->low[1];
    v->scale = SPAN / fmax(across, down);
    if (!isnormal(v->scale)) v->scale = 1;
    v->height = 2 * MARGIN + (int)fmin(fmax(down * v->scale, SPAN / 8.0), SPAN);
    /* Dots are about as wide as the gaps that evenly spread points would leave. */
    double gap = sqrt(across * v->scale * down * v->scale / (double)(labelled + 1));
    v->dot = labelled < 100 ? 8 : (int)fmin(fmax(0.7 * gap, 2), 8);
    return VXC_OK;
}

/* A detector's points have the first colour, and its boxes the others. */
static colour colour_of(const labelled_cloud *c, int32_t label) {
    return label_colour(label == UNLABELLED ? 0 : label + (c->result->boxes != NULL));
}

static double pixel_x(const view *v, double x) {
    return WIDTH / 2.0 + (x - (v->low[0] + v->high[0]) / 2) * v->scale;
}

static double pixel_y(const view *v, double y) {
    return v->height / 2.0 - (y - (v->low[1] + v->high[1]) / 2) * v->scale;
}

/* Higher points are brighter, which shows shape within one label. */
static colour shade_of(const view *v, colour shade, double z) {
    double height = v->high[2] > v->low[2] ? (z - v->low[2]) / (v->high[2] - v->low[2]) : 1;
    for (int i = 0; i < 3; i++)
        shade.rgb[i] = (uint8_t)(shade.rgb[i] * (0.65 + 0.35 * fmin(fmax(height, 0), 1)));
    return shade;
}

static vxc_status draw_points(const labelled_cloud *c, const view *v, const canvas *image) {
    vxc_tensor positions = c->positions;
    const double **top =
        calloc((size_t)WIDTH * (size_t)v->height, sizeof *top); /* each pixel's highest point */
    REQUIRE_MEMORY(top);
    for (int64_t i = 0; i < positions.rows; i++) {
        const double *p = (const double *)positions.data + 3 * i;
        double x = pixel_x(v, p[0]) - v->dot / 2.0, y = pixel_y(v, p[1]) - v->dot / 2.0;
        bool visible = x >= 0 && x <= WIDTH - v->dot && y >= 0 && y <= v->height - v->dot;
        if (!visible || c->result->labels[i] == DROPPED) continue;
        colour shade = shade_of(v, colour_of(c, c->result->labels[i]), p[2]);
        for (int k = 0; k < v->dot * v->dot; k++) {
            int pixel = ((int)y + k / v->dot) * WIDTH + (int)x + k % v->dot;
            if (top[pixel] && top[pixel][2] >= p[2]) continue;
            top[pixel] = p;
            image->pixels[pixel] = shade;
        }
    }
    free(top);
    return VXC_OK;
}

/* Each has its outline, and a line from its centre to its front. The best are drawn last. */
static void draw_boxes(const labelled_cloud *c, const view *v, const canvas *image) {
    static const double path[][2] = {{0, 0}, {1, 0}, {1, 1}, {-1, 1}, {-1, -1}, {1, -1}, {1, 0}};
    const canvas map = {image->width, v->height, image->pixels};
    for (int64_t row = c->result->rows; c->result->boxes && row-- > 0;) {
        const double *box = c->result->boxes + row * c->result->channels;
        const double cosine = cos(box[BOX_YAW]), sine = sin(box[BOX_YAW]);
        double at[COUNT(path)][2];
        for (int i = 0; i < COUNT(path); i++) {
            const double ahead = path[i][0] * box[BOX_SIZE] / 2, left = path[i][1] * box[BOX_SIZE + 1] / 2;
            at[i][0] = pixel_x(v, box[BOX_CENTRE] + ahead * cosine - left * sine);
            at[i][1] = pixel_y(v, box[BOX_CENTRE + 1] + ahead * sine + left * cosine);
            if (i) canvas_line(&map, at[i - 1], at[i], colour_of(c, c->result->row_labels[row]));
        }
    }
}

/* The length is in the file's unit, which the file does not name. */
static void draw_scale_bar(const view *v, const canvas *image) {
    double most = SPAN / 5.0 / v->scale, length = pow(10, floor(log10(most)));
    length *= most >= 5 * length ? 5 : most >= 2 * length ? 2 : 1;
    int pixels = (int)fmin(length * v->scale, SPAN);
    char text[32];
    snprintf(text, sizeof text, "%g", length);
    canvas_fill(image, MARGIN, v->height + LETTER_HEIGHT / 2 - 1, pixels, 3, ink);
    canvas_text(image, MARGIN + pixels + LETTER_WIDTH, v->height, text, ink);
}

/* Lists, in order, the commonest labels that the legend has room for. */
static int choose_legend(const labelled_cloud *c, int32_t labels[LEGEND_ENTRIES]) {
    int count = 0;
    for (int32_t label = 0; label < c->runner->classes && count < LEGEND_ENTRIES; label++) {
        if (!c->tally[label]) continue;
        int commoner = 0;
        for (int32_t other = 0; other < c->runner->classes; other++)
            commoner += c->tally[other] > c->tally[label];
        if (commoner < LEGEND_ENTRIES) labels[count++] = label;
    }
    return count;
}

/* Returns the entry's width in pixels, with its swatch and a gap after it. */
static int describe_label(const labelled_cloud *c, int32_t label, int64_t labelled, char text[LEGEND_TEXT]) {
    const char *name = runner_class(c->runner, label);
    int letters =
        name ? snprintf(text, LEGEND_TEXT, "%.18s", name) : snprintf(text, LEGEND_TEXT, "label %d", label);
    const size_t room = (size_t)(LEGEND_TEXT - letters);
    letters += c->result->boxes ? snprintf(text + letters, room, " %" PRId64, c->tally[label])
                                : snprintf(text + letters, room, " %.1f%%",
                                           100.0 * (double)c->tally[label] / (double)labelled);
    return LINE + (letters + 1) * LETTER_WIDTH;
}

vxc_status write_picture(FILE *file, const labelled_cloud *c) {
    int64_t labelled = 0;
    for (int64_t label = 0; label < c->runner->classes; label++) labelled += c->tally[label];
    view v = {0};
    TRY(choose_view(c, &v));
    int32_t legend[LEGEND_ENTRIES];
    char texts[LEGEND_ENTRIES][LEGEND_TEXT];
    int entries = choose_legend(c, legend), widest = LINE;
    for (int i = 0; i < entries; i++)
        widest = (int)fmax(widest, describe_label(c, legend[i], labelled, texts[i]));
    int columns = SPAN / widest, lines = 1 + (entries + columns - 1) / columns;

    canvas image = {WIDTH, v.height + lines * LINE + MARGIN / 2, NULL};
    image.pixels = malloc(sizeof(colour) * WIDTH * (size_t)image.height);
    REQUIRE_MEMORY(image.pixels);
    canvas_fill(&image, 0, 0, image.width, image.height, background);
    if (labelled)
        draw_scale_bar(&v, &image);
    else
        canvas_text(&image, MARGIN, v.height, "no labelled points", ink);
    for (int i = 0; i < entries; i++) {
        int x = MARGIN + i % columns * (SPAN / columns), y = v.height + (1 + i / columns) * LINE;
        canvas_fill(&image, x, y, LETTER_HEIGHT, LETTER_HEIGHT, colour_of(c, legend[i]));
        canvas_text(&image, x + LINE, y, texts[i], ink);
    }
    vxc_status status = draw_points(c, &v, &image);
    draw_boxes(c, &v, &image);
    if (status == VXC_OK) status = canvas_write_png(&image, file);
    free(image.pixels);
    return status;
}

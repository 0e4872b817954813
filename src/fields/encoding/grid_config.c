/* Lays out a grid's levels as tiny-cuda-nn, torch-ngp or ObjectSDF++ does, so that their tables carry over.
 */
#include <stdlib.h>

#include "fields/encoding/encoding.h"

typedef enum layout { TCNN, TCNN_1, TORCH_NGP, OBJECTSDF } layout;

typedef struct settings {
    int32_t layout, type, base, log2_rows;
    double growth;
    bool align_corners;
} settings;

enum { MOST_LEVELS = 128 };

static double rows_of(const settings *s, int32_t dims, int32_t index, uint32_t resolution) {
    const double cap = ldexp(1, s->log2_rows);
    if (s->layout == TCNN || s->layout == TCNN_1) {
        const double full = 8 * ceil(pow(resolution, dims) / 8);
        return s->type == VXC_GRID_DENSE ? full
                                         : fmin(full, s->type == VXC_GRID_HASH ? cap : pow(s->base, dims));
    }
    const double side = fmax(1, ceil(s->base * pow(s->growth, index))); /* the power may underflow */
    if (s->layout == OBJECTSDF) return fmin(cap, pow(side, dims));
    return 8 * ceil(fmin(cap, pow(s->align_corners ? side : side + 1, dims)) / 8);
}

/* All but tiny-cuda-nn 2 let the stride wrap at 2^32, and their tables depend on that. tiny-cuda-nn 2 sends
 * every cell of a level that is too large, and is not hashed, to one row. */
static void choose_factors(const settings *s, int32_t dims, vxc_level *level) {
    static const uint32_t PRIMES[VXC_GRID_AXES] = {1, 2654435761U, 805459861U, 3674653429U, 2097192037U};
    const uint32_t side = level->resolution + (s->layout == TORCH_NGP && !s->align_corners);
    const bool too_large = s->layout == TCNN && pow(side, dims) > UINT32_MAX;
    uint32_t stride = too_large ? UINT32_MAX : 1;
    for (int32_t d = 0; d < dims && !too_large && (s->layout == TCNN || stride <= level->rows); d++) {
        level->factors[d] = stride;
        stride *= side;
    }
    level->hashed = s->type == VXC_GRID_HASH && stride > level->rows;
    if (level->hashed) memcpy(level->factors, PRIMES, sizeof PRIMES);
}

static vxc_status lay_out(const settings *s, vxc_encoding *encoding) {
    vxc_grid *grid = &encoding->grid;
    /* A last bit can change a resolution, so each step rounds as the layout's owner does. */
    const float log2_growth = s->layout <= TCNN_1 ? log2f((float)s->growth) : (float)log2(s->growth);
    double total = 0;
    grid->levels = calloc((size_t)grid->level_count, sizeof *grid->levels);
    VXC_REQUIRE_HOST_MEMORY(grid->levels);
    for (int32_t l = 0; l < grid->level_count; l++) {
        vxc_level *level = &grid->levels[l];
        level->scale = exp2f((float)l * log2_growth) * (float)s->base - 1;
        VXC_ENSURE(level->scale < 0x1p31F, VXC_ERR_RANGE,
                   "level %d has 2^31 cells or more on an axis; lower \"per_level_scale\" or \"n_levels\"",
                   l);
        level->resolution = (uint32_t)fmaxf(ceilf(level->scale), 0) + 1;
        const double rows = rows_of(s, grid->shape.dims, l, level->resolution);
        VXC_ENSURE((total + rows) * grid->shape.features <= VXC_MAX_FIELD_PARAMETERS, VXC_ERR_RANGE,
                   "with level %d the grid has more than %d parameters", l, VXC_MAX_FIELD_PARAMETERS);
        level->first = (uint32_t)total;
        level->rows = (uint32_t)rows;
        level->reciprocal = UINT32_MAX / level->rows;
        total += rows;
        choose_factors(s, grid->shape.dims, level);
    }
    encoding->parameters = (int64_t)total * grid->shape.features;
    return VXC_OK;
}

static vxc_status read_levels(const json_t *config, vxc_grid *grid) {
    int32_t *features = &grid->shape.features, total = 0;
    *features = 2;
    grid->level_count = 16;
    VXC_TRY(vxc_config_count(config, "n_features_per_level", 1, VXC_GRID_FEATURES, features));
    VXC_REQUIRE(!(*features & (*features - 1)), "\"n_features_per_level\" is %d, but must be 1, 2, 4 or 8",
                *features);
    VXC_TRY(vxc_config_count(config, "n_levels", 1, MOST_LEVELS, &grid->level_count));
    VXC_TRY(vxc_config_count(config, "n_grid_features", 1, MOST_LEVELS * *features, &total));
    VXC_TRY(vxc_config_count(config, "n_features", 1, MOST_LEVELS * *features, &total));
    if (!total) return VXC_OK;
    VXC_REQUIRE(!json_object_get(config, "n_levels"), "give \"n_levels\" or \"n_features\", and not both");
    VXC_REQUIRE(total % *features == 0, "\"n_features\" is %d, but must be a multiple of %d", total,
                *features);
    grid->level_count = total / *features;
    return VXC_OK;
}

static vxc_status refuse_variants(const json_t *config) {
    int32_t hash = 0;
    bool fixed_point = false;
    VXC_TRY(vxc_config_choice(config, "hash", (const char *const[]){"CoherentPrime", NULL}, &hash));
    VXC_TRY(vxc_config_flag(config, "fixed_point_pos", &fixed_point));
    VXC_ENSURE(!fixed_point, VXC_ERR_UNSUPPORTED, "\"fixed_point_pos\" is not supported");
    return VXC_OK;
}

vxc_status vxc_grid_read(const json_t *config, vxc_grid_type kind, vxc_encoding *encoding) {
    static const char *const LAYOUTS[] = {"tiny-cuda-nn", "tiny-cuda-nn-1", "torch-ngp", "ObjectSDF++", NULL};
    vxc_grid *grid = &encoding->grid;
    settings s = {.type = (int32_t)kind, .base = 16, .log2_rows = 19, .growth = 2};
    VXC_REQUIRE(encoding->inputs <= VXC_GRID_AXES, "a grid takes 1 to %d inputs, and not %d", VXC_GRID_AXES,
                encoding->inputs);
    VXC_TRY(refuse_variants(config));
    VXC_TRY(read_levels(config, grid));
    VXC_TRY(vxc_config_choice(config, "layout", LAYOUTS, &s.layout));
    VXC_TRY(
        vxc_config_choice(config, "type", (const char *const[]){"Hash", "Dense", "Tiled", NULL}, &s.type));
    VXC_TRY(vxc_config_count(config, "base_resolution", 1, 1 << 30, &s.base));
    VXC_TRY(vxc_config_count(config, "log2_hashmap_size", 0, 31, &s.log2_rows));
    if (s.type == VXC_GRID_DENSE && grid->level_count > 1)
        s.growth = expf(logf(256.0F / (float)s.base) / (float)(grid->level_count - 1));
    VXC_TRY(vxc_config_real(config, "per_level_scale", 1e-6, 1e9, &s.growth));
    if (s.layout == TORCH_NGP) VXC_TRY(vxc_config_flag(config, "align_corners", &s.align_corners));
    int32_t interpolation = s.layout == OBJECTSDF ? VXC_SMOOTHSTEP : VXC_LINEAR;
    VXC_TRY(vxc_config_choice(config, "interpolation",
                              (const char *const[]){"Linear", "Smoothstep", "Nearest", NULL},
                              &interpolation));
    grid->shape.dims = encoding->inputs;
    grid->shape.interpolation = (vxc_interpolation)interpolation;
    grid->shape.offset = s.layout == OBJECTSDF || s.align_corners ? 0 : 0.5F;
    grid->shape.bounded = s.layout >= TORCH_NGP;
    encoding->alignment = grid->shape.features;
    encoding->width = grid->level_count * grid->shape.features;
    return lay_out(&s, encoding);
}

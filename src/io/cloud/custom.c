/* Names the columns of a file that does not, by what their values can be. Where two layouts fit, no name is
 * given. The file is refused if they differ in the position, and else only the fields in doubt are. */
#include <math.h>

#include "io/cloud/cloud.h"

enum { MANY_POINTS = 16, MAX_LABELS = 64, PROFILED = 9 };

/* Of a column's finite values. */
typedef struct profile {
    double low, high, mean;
    bool whole, ascending;
} profile;

typedef struct survey {
    vxc_cloud *cloud;
    int count;
    profile columns[PROFILED];
} survey;

static double value_at(const vxc_cloud *cloud, int column, int64_t point) {
    return cloud->columns[column].values[point * cloud->columns[column].stride];
}

static profile profile_of(const vxc_cloud *cloud, int column) {
    profile p = {.whole = true, .ascending = true};
    int64_t finite = 0;
    for (int64_t point = 0; point < cloud->points; point++) {
        const double value = value_at(cloud, column, point);
        if (!isfinite(value)) continue;
        if (finite++ == 0) p.low = p.high = value;
        p.ascending &= value >= p.high;
        p.whole = p.whole && value == floor(value);
        if (value < p.low) p.low = value;
        if (value > p.high) p.high = value;
        p.mean += value;
    }
    if (finite) p.mean /= (double)finite;
    return p;
}

static bool varies(profile p) { return p.high > p.low; }

static bool within(profile p, double low, double high) { return p.low >= low && p.high <= high; }

void vxc_tally_vector(vxc_unit_tally *tally, double x, double y, double z) {
    const double square = x * x + y * y + z * z;
    tally->vectors += square > 0;
    tally->units += fabs(square - 1) < 0.03;
}

static bool are_normals(const survey *s, int first) {
    if (first + 3 > s->count) return false;
    vxc_unit_tally tally = {0};
    for (int64_t i = 0; i < s->cloud->points; i++)
        vxc_tally_vector(&tally, value_at(s->cloud, first, i), value_at(s->cloud, first + 1, i),
                         value_at(s->cloud, first + 2, i));
    return vxc_are_unit_vectors(tally);
}

typedef enum fit { NO, PERHAPS, YES } fit;

/* A colour's channels are of one kind: whole numbers of 16 bits, fractions, or averages of bytes, as
 * ScanNet's. They also vary together and reach about as high, which an intensity, a ring and a return's
 * number do not. */
static fit fit_colour(const survey *s, int first) {
    if (first + 3 > s->count) return NO;
    const profile *p = s->columns + first;
    const bool many = s->cloud->points >= MANY_POINTS;
    int whole = 0, varied = 0;
    double highest = 0, least_high = INFINITY;
    for (int i = 0; i < 3; i++) {
        if (!within(p[i], 0, UINT16_MAX)) return NO;
        whole += p[i].whole;
        varied += varies(p[i]);
        highest = fmax(highest, p[i].high);
        if (varies(p[i])) least_high = fmin(least_high, p[i].high);
    }
    /* A few points need not be balanced. Still, a channel as faint as a return's number raises a doubt,
     * unless another is at full scale, as in pure red. */
    const double faintest = fmin(p[0].high, fmin(p[1].high, p[2].high));
    const bool uneven = many ? highest > 4 * least_high || varied % 3 != 0
                             : s->cloud->points > 1 && highest != UINT8_MAX && highest != 1 && faintest < 8 &&
                                   highest > 4 * faintest;
    const fit balanced = uneven ? PERHAPS : YES;
    if (whole == 3) return balanced;
    if (highest <= 1) return are_normals(s, first) ? NO : many && whole ? PERHAPS : balanced;
    const double brightest = fmax(p[0].mean, fmax(p[1].mean, p[2].mean));
    if (highest > UINT8_MAX || (many && whole) || brightest > 4 * fmin(p[0].mean, fmin(p[1].mean, p[2].mean)))
        return NO;
    return highest > 32 ? balanced : PERHAPS;
}

/* A few whole numbers, which are small or repeated. */
static bool may_be_labels(const survey *s, int column) {
    const profile p = s->columns[column];
    if (!p.whole) return false;
    /* Writers that have no intensity fill in 0 or 1. */
    if (!varies(p) && within(p, 0, 1)) return s->cloud->points > 1 && s->cloud->points < MANY_POINTS;
    if (!varies(p)) return within(p, -1, MAX_LABELS);
    double seen[MAX_LABELS];
    int count = 0;
    for (int64_t point = 0; point < s->cloud->points; point++) {
        const double value = value_at(s->cloud, column, point);
        int i = 0;
        while (i < count && seen[i] != value) i++;
        if (i == MAX_LABELS) return false;
        if (i == count && isfinite(value)) seen[count++] = value;
    }
    return within(p, -1, MAX_LABELS) || s->cloud->points >= 3 * count;
}

/* Whether the fourth column is each point's distance from the origin. */
static bool is_range(const survey *s) {
    int64_t matches = 0;
    for (int64_t i = 0; i < s->cloud->points; i++) {
        const double x = value_at(s->cloud, 0, i), y = value_at(s->cloud, 1, i), z = value_at(s->cloud, 2, i),
                     range = value_at(s->cloud, 3, i);
        matches += fabs(x * x + y * y + z * z - range * range) < range * range / 50;
    }
    return 2 * matches > s->cloud->points;
}

static double elevation_of(const vxc_cloud *cloud, int64_t point) {
    return atan2(value_at(cloud, 2, point), hypot(value_at(cloud, 0, point), value_at(cloud, 1, point)));
}

/* Whether the fifth and last column numbers a scanner's beams from the lowest up, as in nuScenes. */
static bool ends_with_ring(const survey *s) {
    if (s->count != 5 || !s->columns[4].whole) return false;
    int64_t changes = 0, agreements = 0;
    for (int64_t i = 1; i < s->cloud->points; i++) {
        const double step = value_at(s->cloud, 4, i) - value_at(s->cloud, 4, i - 1);
        changes += step != 0;
        agreements += step * (elevation_of(s->cloud, i) - elevation_of(s->cloud, i - 1)) > 0;
    }
    return changes >= 2 * MANY_POINTS && agreements >= changes - changes / 50;
}

/* Times and packed colours are too large, or too small. A fraction with a sign is as likely a distance or a
 * speed. */
static fit fit_intensity(const survey *s) {
    const profile p = s->columns[3];
    if (fabs(p.mean) > UINT16_MAX || (p.high > 0 && p.high < 1e-30) || (p.low < 0 && !p.whole))
        return PERHAPS;
    return (may_be_labels(s, 3) && !ends_with_ring(s)) || is_range(s) ? PERHAPS : YES;
}

/* mmdetection3d's conversion: an intensity, an elongation of up to 1.5 m, and a time or an index. */
static bool is_waymo(const survey *s) {
    const profile *p = s->columns;
    return s->count == 6 && s->cloud->format == VXC_CLOUD_RAW && p[3].low >= 0 && !p[3].whole &&
           within(p[4], 0, 1.5) && !p[4].whole && p[5].whole && !within(p[5], 0, 1);
}

/* Appends the value of --columns that gives the `names`, a list with spaces, to the first columns. */
static void spell(const vxc_cloud *cloud, const char *names, vxc_phrase *out) {
    vxc_span rest = vxc_span_of(names);
    for (int place = 0, column = 0; place < cloud->row_width; place++) {
        vxc_span name = {0};
        if (column < cloud->column_count && cloud->columns[column].place == place) {
            name = vxc_take_word(&rest);
            column++;
        }
        vxc_append(out, "%s%.*s", place ? "," : "", name.size ? (int)name.size : 1,
                   name.size ? name.data : "_");
    }
}

static vxc_phrase choices(const vxc_cloud *cloud, const char *one, const char *other) {
    vxc_phrase both = {"--columns "};
    spell(cloud, one, &both);
    vxc_append(&both, " or --columns ");
    spell(cloud, other, &both);
    return both;
}

static double extent(profile p) { return p.high - p.low; }

/* Whether a column moves in even steps, as a clock does. */
static bool ticks(const survey *s, int column) {
    const int64_t steps = s->cloud->points - 1;
    if (steps < (s->cloud->format == VXC_CLOUD_TEXT ? 4 : 2)) return false; /* people type even steps */
    const double step = (value_at(s->cloud, column, steps) - value_at(s->cloud, column, 0)) / (double)steps;
    for (int64_t i = 0; i < steps; i++)
        if (!(fabs(value_at(s->cloud, column, i + 1) - value_at(s->cloud, column, i) - step) <
              fabs(step) / 50))
            return false;
    return true;
}

/* Whether the fourth column could be z. Most intensities and colours are whole numbers or lie in [0, 1]. Any
 * other column could be z if it gives the second to fourth columns the proportions of a scene. */
static bool may_be_height(const survey *s) {
    const profile *p = s->columns;
    if (p[3].whole || within(p[3], 0, 1) || is_waymo(s)) return false;
    if (s->count == 6 && p[3].low < 0 && p[4].low < 0 && p[5].low < 0) return false; /* a vector */
    if (p[0].low > 1e4 && p[1].low > 1e4 && within(p[2], -1e4, 1e4)) return false;   /* a map's grid */
    if (p[0].ascending && varies(p[0]) && !p[1].ascending) return true;
    const double length = extent(p[1]), width = extent(p[2]), height = extent(p[3]);
    if (s->cloud->points < MANY_POINTS) return p[3].low < 0 || (varies(p[3]) && p[3].high < 32);
    if (p[3].low < 0) return height <= 2 * fmax(length, width);
    return height <= 2 * fmin(length, width) && length <= 6 * width;
}

/* What the first column may be if the position is in the next three, or NULL. */
static const char *rival_of_x(const survey *s) {
    const profile *p = s->columns;
    if (s->count < 4) return NULL;
    const bool many = s->cloud->points >= MANY_POINTS;
    if (p[0].low > 1e4 && within(p[1], -p[0].low / 200, p[0].low / 200)) return "a time";
    /* Text shows by its spelling which numbers are whole, and its reader has looked. */
    if (s->cloud->format != VXC_CLOUD_TEXT && s->cloud->points > 1 && p[0].whole && !p[1].whole &&
        !p[2].whole && !p[3].whole && (many || !within(p[3], 0, 1)))
        return "an index";
    if (p[0].low < 0) return NULL;
    const double narrowest = fmin(extent(p[1]), fmin(extent(p[2]), extent(p[3])));
    if (s->cloud->points >= MANY_POINTS / 2 && p[0].whole && p[0].ascending && p[0].low == 0 &&
        4 * p[0].high < narrowest && narrowest > 1)
        return "a batch index";
    const bool far = !within(p[1], -1, 1) || !within(p[2], -1, 1);
    if (p[0].high <= 1 && !p[0].whole && !p[3].whole && far) return "an intensity";
    if (!p[3].whole && ticks(s, 0) && !ticks(s, 1) && varies(p[1]) && varies(p[2])) return "a time";
    return may_be_height(s) ? "a time or an intensity" : NULL;
}

/* Three bytes or fractions, and then three lengths. */
static bool colour_may_lead(const survey *s) {
    const profile *p = s->columns;
    bool fits = s->count >= 6 && !is_waymo(s);
    for (int i = 0; fits && i < 3; i++) fits = within(p[i], 0, p[i].whole ? UINT8_MAX : 1) && !p[3 + i].whole;
    return fits && !within(p[3], -1, 1) && !within(p[4], -1, 1);
}

static vxc_status check_position(const survey *s) {
    const bool settled = fit_colour(s, 3) == YES || are_normals(s, 3);
    VXC_WELL_FORMED(settled || !colour_may_lead(s),
                    "its first columns may be a position or a colour; state the columns with %s",
                    choices(s->cloud, "x y z", "red green blue x y z").text);
    const char *rival = settled ? NULL : rival_of_x(s);
    VXC_WELL_FORMED(!rival, "its first column may be x or %s; state the columns with %s", rival,
                    choices(s->cloud, s->count < 6 ? "x y z intensity" : "x y z", "_ x y z").text);
    /* Surveyors write the northing first. In UTM it has seven digits, and the easting six. */
    VXC_WELL_FORMED(!within(s->columns[0], 1e6, 1e7) || !within(s->columns[1], 1.6e5, 8.4e5),
                    "its first column may be an easting or a northing; state the columns with %s",
                    choices(s->cloud, "x y z", "y x z").text);
    return VXC_OK;
}

typedef struct layout {
    const char *names;
    const char *rival; /* another that fits, or NULL */
} layout;

#define XYZ "x y z "
#define RGB "red green blue"

static layout choose_layout(const survey *s) {
    if (s->count == 3) return (layout){XYZ, NULL};
    if (s->cloud->custom == VXC_CUSTOM_NUSCENES) return (layout){XYZ "intensity ring", NULL};
    if (s->cloud->custom == VXC_CUSTOM_PTS && s->count == 4) return (layout){XYZ "intensity", NULL};
    if (s->count < 6) return (layout){XYZ "intensity", fit_intensity(s) == YES ? NULL : XYZ};
    if (are_normals(s, 3)) {
        const fit colour = fit_colour(s, 6);
        return (layout){colour ? XYZ "_ _ _ " RGB : XYZ, colour == PERHAPS ? XYZ : NULL};
    }
    const fit leads = fit_colour(s, 3), follows = fit_colour(s, 4);
    const profile *p = s->columns;
    const double full = p[3].whole ? UINT8_MAX : 1;
    if (leads && s->count > 6 && within(p[6], full, full) && varies(p[4]) && varies(p[5]))
        return (layout){XYZ RGB " alpha", NULL};
    if (follows && s->cloud->custom == VXC_CUSTOM_PTS && s->count == 7)
        return (layout){XYZ "intensity " RGB, NULL};
    if (leads && follows) return (layout){XYZ RGB, XYZ "intensity " RGB};
    if (leads) return (layout){XYZ RGB, leads == YES ? NULL : XYZ "intensity"};
    if (follows)
        return (layout){XYZ "intensity " RGB, follows == YES && fit_intensity(s) == YES ? NULL
                                              : follows == YES                          ? XYZ "_ " RGB
                                                                                        : XYZ "intensity"};
    if (is_waymo(s)) return (layout){XYZ "intensity elongation", NULL};
    return (layout){XYZ "intensity", are_normals(s, 4) && fit_intensity(s) == YES ? NULL : XYZ};
}

/* Names the columns on which the layout and its rival agree, and lists the other names as doubtful. */
static vxc_status apply_layout(vxc_cloud *cloud, layout chosen) {
    vxc_span names = vxc_span_of(chosen.names),
             rivals = vxc_span_of(chosen.rival ? chosen.rival : chosen.names);
    vxc_phrase agreed = {""};
    for (int i = 0; i < cloud->column_count && i < PROFILED; i++) {
        const vxc_span name = vxc_take_word(&names), rival = vxc_take_word(&rivals);
        const bool same = name.size == rival.size && memcmp(name.data, rival.data, name.size) == 0;
        if (!same)
            vxc_append(&cloud->doubtful, "%.*s %.*s ", (int)name.size, name.data, (int)rival.size,
                       rival.data);
        else if (name.size > 0 && !vxc_span_is(name, "_"))
            VXC_TRY(vxc_cloud_rename(&cloud->columns[i], name));
        vxc_append(&agreed, "%s ", cloud->columns[i].name);
    }
    vxc_append(&cloud->assumption, "the columns are ");
    spell(cloud, agreed.text, &cloud->assumption);
    const vxc_scalar type = cloud->columns[0].source.type;
    if (cloud->format == VXC_CLOUD_RAW)
        vxc_append(&cloud->assumption, " in %s%d", type.kind == 'f' ? "float" : "int", 8 * type.size);
    if (!chosen.rival) return VXC_OK;
    cloud->choices = choices(cloud, chosen.names, chosen.rival);
    vxc_append(&cloud->assumption, "; %s would both fit", cloud->choices.text);
    return VXC_OK;
}

vxc_status vxc_cloud_name_by_custom(vxc_cloud *cloud) {
    if (!cloud->custom) return VXC_OK;
    survey s = {.cloud = cloud, .count = cloud->column_count};
    for (int i = 0; i < s.count && i < PROFILED; i++) s.columns[i] = profile_of(cloud, i);
    if (cloud->custom == VXC_CUSTOM_ANY) VXC_TRY(check_position(&s));
    if (!cloud->unit_column) return apply_layout(cloud, choose_layout(&s));
    vxc_append(&cloud->doubtful, "intensity " RGB);
    vxc_append(&cloud->choices, "--columns, and remove the units from column %d if it is needed",
               cloud->unit_column);
    return apply_layout(cloud, (layout){XYZ, NULL});
}

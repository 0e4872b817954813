/* Finds a system's name and units in well-known text: nested nodes such as UNIT["foot",0.3048]. */
#include <ctype.h>
#include <stdio.h>

#include "io/las/system.h"

typedef enum part { OTHER, PLANAR, GEOGRAPHIC, VERTICAL, AXIS, UPWARD_AXIS, UNIT, CODE } part;
enum { MOST_DEPTH = 32 };

typedef struct node {
    part part;
    int values; /* read so far */
    vxc_span name;
} node;

typedef struct reader {
    vxc_system system;
    bool has_horizontal;
    int depth;
    node open[MOST_DEPTH];
} reader;

/* Only the first horizontal system counts: the later ones are its base, or a target to convert it to. */
static part part_of(reader *r, vxc_span keyword) {
    const bool planar =
        vxc_span_among(keyword, "PROJCS PROJCRS PROJECTEDCRS LOCAL_CS ENGCRS ENGINEERINGCRS GEOCCS");
    if (!r->has_horizontal &&
        (planar || vxc_span_among(keyword, "GEOGCS GEOGCRS GEOGRAPHICCRS GEODCRS GEODETICCRS"))) {
        r->has_horizontal = true;
        r->system.geographic = !planar;
        return planar ? PLANAR : GEOGRAPHIC;
    }
    if (vxc_span_among(keyword, "VERT_CS VERTCS VERTCRS VERTICALCRS")) return VERTICAL;
    if (vxc_span_among(keyword, "UNIT LENGTHUNIT")) return UNIT;
    if (vxc_span_among(keyword, "AUTHORITY ID")) return CODE;
    return vxc_span_is(keyword, "AXIS") ? AXIS : OTHER;
}

static part above(const reader *r, int levels) {
    return r->depth > levels ? r->open[r->depth - 1 - levels].part : OTHER;
}

/* The metres in a unit that its name tells, as "US survey foot", "Foot_US" or "metre" do, or 0. */
static double unit_by_name(vxc_span name) {
    bool foot = false, survey = false;
    if (vxc_span_among(name, "m meter metre meters metres")) return 1;
    while (name.size) {
        vxc_span word = {name.data, 0};
        while (word.size < name.size && isalpha((unsigned char)name.data[word.size])) word.size++;
        foot |= vxc_span_among(word, "foot feet ft ftUS USft");
        survey |= vxc_span_among(word, "US survey ftUS USft");
        name = vxc_span_after(name, word.size ? word.size : 1);
    }
    return !foot ? 0 : survey ? VXC_US_FOOT : VXC_FOOT;
}

/* Some writers name a foot and leave its factor at 1. Any other contradiction leaves the unit unknown. */
static double reconciled(vxc_span name, double metres) {
    const double named = unit_by_name(name);
    if (named != 0 && metres == 1) return named;
    return named == 0 || fabs(metres / named - 1) < 0.01 ? metres : NAN;
}

static void take_unit(reader *r, double metres) {
    const bool on_axis = above(r, 1) == AXIS || above(r, 1) == UPWARD_AXIS;
    const part owner = above(r, 1 + on_axis);
    double *unit = owner == VERTICAL || (owner == PLANAR && above(r, 1) == UPWARD_AXIS) ? &r->system.vertical
                   : owner == PLANAR ? &r->system.horizontal
                                     : NULL;
    if (!unit || *unit != 0) return;
    /* Writers round the survey foot in many ways, and files that are in one unit must agree to the bit. */
    *unit = fabs(metres / VXC_US_FOOT - 1) < 1e-7 ? VXC_US_FOOT
            : metres > 0 && isfinite(metres)      ? metres
                                                  : NAN;
}

static void take_value(reader *r, vxc_span value, bool quoted) {
    if (!r->depth) return;
    node *own = &r->open[r->depth - 1];
    double number = NAN;
    if (quoted && !r->system.name[0])
        (void)snprintf(r->system.name, sizeof r->system.name, "%.*s", (int)value.size, value.data);
    if (!own->values) own->name = value;
    if (own->values++ != 1) return;
    if (!vxc_parse_number(value, &number)) number = NAN;
    if (own->part == AXIS && vxc_span_is(value, "up")) own->part = UPWARD_AXIS;
    if (own->part == UNIT) take_unit(r, reconciled(own->name, number));
    if (own->part == CODE && (above(r, 1) == PLANAR || above(r, 1) == GEOGRAPHIC) && number > 0 &&
        number < 1e6)
        r->system.epsg = (int32_t)number;
}

/* A doubled quote stands for one, and so does not end the text. */
static size_t quoted_length(vxc_span rest) {
    size_t end = 0;
    for (; end < rest.size; end++) {
        if (rest.data[end] != '"') continue;
        if (end + 1 == rest.size || rest.data[end + 1] != '"') break;
        end++;
    }
    return end;
}

vxc_system vxc_read_wkt(vxc_span text) {
    reader r = {0};
    vxc_span word = {text.data, 0};
    for (size_t at = 0; at < text.size && text.data[at] && r.depth < MOST_DEPTH; at++) {
        const char c = text.data[at];
        if (c == '"') {
            const size_t length = quoted_length(vxc_span_after(text, at + 1));
            take_value(&r, (vxc_span){text.data + at + 1, length}, true);
            at += length + 1;
        } else if (c == '[' || c == '(') {
            const part opened = part_of(&r, word);
            r.open[r.depth++] = (node){.part = opened};
        } else if (c == ',' || c == ']' || c == ')') {
            if (word.size) take_value(&r, word, false);
            if (c != ',' && r.depth) r.depth--;
        } else {
            if (!isspace((unsigned char)c))
                word = word.size ? (vxc_span){word.data, (size_t)(text.data + at + 1 - word.data)}
                                 : (vxc_span){text.data + at, 1};
            continue;
        }
        word.size = 0;
    }
    return r.system;
}

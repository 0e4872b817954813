/* A file states its system in WKT, in GeoTIFF's keys, or in both. */
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/las/las.h"
#include "io/printable.h"

enum { WKT, OLD_WKT, KEYS, DOUBLES, TEXTS, RECORDS };
enum {
    PREFERS_WKT = 16,
    KEY_SIZE = 8,
    DOUBLES_ID = 34736,
    TEXTS_ID = 34737,
    USER_DEFINED = 32767,
    GEOGRAPHIC_MODEL = 2
};
enum {
    MODEL_TYPE = 1024,
    CITATION = 1026,
    GEOGRAPHIC_CODE = 2048,
    GEOGRAPHIC_CITATION = 2049,
    PROJECTED_CODE = 3072,
    PROJECTED_CITATION = 3073,
    LINEAR_UNIT = 3076,
    LINEAR_UNIT_SIZE = 3077,
    VERTICAL_CODE = 4096,
    VERTICAL_UNIT = 4099
};

/* The value is the key's own, or a place in the record `home`. */
typedef struct key {
    int home, count, value;
} key;

static key find_key(const vxc_span *records, int id) {
    const vxc_span keys = records[KEYS];
    for (size_t at = KEY_SIZE; at + KEY_SIZE <= keys.size; at += KEY_SIZE)
        if ((int)vxc_las_integer(keys, at, 2) == id)
            return (key){(int)vxc_las_integer(keys, at + 2, 2), (int)vxc_las_integer(keys, at + 4, 2),
                         (int)vxc_las_integer(keys, at + 6, 2)};
    return (key){0};
}

static int code_of(const vxc_span *records, int id) {
    const key found = find_key(records, id);
    return found.home || found.value >= USER_DEFINED ? 0 : found.value;
}

static double unit_of(const vxc_span *records, int id) {
    static const struct {
        int code;
        double metres;
    } units[] = {{9001, 1}, {9002, VXC_FOOT}, {9003, VXC_US_FOOT}, {9036, 1000}, {1025, 0.001}, {1033, 0.01}};
    const int code = code_of(records, id);
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (units[i].code == code) return units[i].metres;
    const key size = find_key(records, LINEAR_UNIT_SIZE);
    if (id == LINEAR_UNIT && size.home == DOUBLES_ID && (size_t)size.value < records[DOUBLES].size / 8) {
        const double metres = vxc_las_double(records[DOUBLES], 8 * (size_t)size.value);
        return metres > 0 && isfinite(metres) ? metres : NAN;
    }
    return code ? NAN : 0;
}

/* Each text ends with a bar. */
static void take_name(const vxc_span *records, int id, vxc_system *system) {
    const key found = find_key(records, id);
    if (system->name[0] || found.home != TEXTS_ID || (size_t)found.value >= records[TEXTS].size) return;
    const char *text = records[TEXTS].data + found.value;
    const size_t length = strcspn(text, "|");
    (void)snprintf(system->name, sizeof system->name, "%.*s",
                   length < (size_t)found.count ? (int)length : found.count, text);
}

static vxc_system read_keys(const vxc_span *records) {
    enum { FIRST_DATUM = 5001, LAST_DATUM = 5106 }; /* GeoTIFF 1.0's vertical codes, which have no unit */
    const int projected = code_of(records, PROJECTED_CODE), vertical = code_of(records, VERTICAL_CODE);
    vxc_system system = {.geographic = code_of(records, MODEL_TYPE) == GEOGRAPHIC_MODEL,
                         .vertical = unit_of(records, VERTICAL_UNIT)};
    system.epsg = system.geographic ? code_of(records, GEOGRAPHIC_CODE) : projected;
    if (!system.geographic) system.horizontal = unit_of(records, LINEAR_UNIT);
    if (!system.geographic && system.horizontal == 0 && projected)
        system.horizontal = vxc_epsg_unit(projected);
    if (system.vertical == 0 && vertical && (vertical < FIRST_DATUM || vertical > LAST_DATUM))
        system.vertical = vxc_epsg_unit(vertical);
    take_name(records, system.geographic ? GEOGRAPHIC_CITATION : PROJECTED_CITATION, &system);
    take_name(records, CITATION, &system);
    if (!system.name[0] && system.epsg)
        (void)snprintf(system.name, sizeof system.name, "EPSG:%d", system.epsg);
    return system;
}

static bool says_enough(const vxc_system *system) { return system->geographic || system->horizontal > 0; }

/* A flag says which form counts. The other fills in for one that is absent, or that lacks the heights' unit.
 */
static vxc_system choose(const vxc_las *las, const vxc_span *records) {
    const vxc_system wkt = vxc_read_wkt(records[records[WKT].size ? WKT : OLD_WKT]),
                     keys = read_keys(records);
    const bool prefers_wkt = vxc_las_integer(las->head, VXC_LAS_ENCODING_AT, 2) & PREFERS_WKT;
    const bool by_wkt =
        says_enough(&wkt) == says_enough(&keys) ? prefers_wkt || !records[KEYS].size : says_enough(&wkt);
    vxc_system chosen = by_wkt ? wkt : keys;
    const vxc_system *other = by_wkt ? &keys : &wkt;
    if (chosen.vertical == 0 && chosen.horizontal == other->horizontal) chosen.vertical = other->vertical;
    if (!chosen.name[0]) memcpy(chosen.name, other->name, sizeof chosen.name);
    vxc_make_printable(chosen.name);
    return chosen;
}

vxc_status vxc_las_read_system(const vxc_las *las, vxc_system *out) {
    static const int ids[RECORDS] = {2112, 2112, 34735, DOUBLES_ID, TEXTS_ID};
    vxc_span records[RECORDS] = {{0}};
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    VXC_REQUIRE_HOST_MEMORY(plain);
    vxc_status status = VXC_OK;
    for (int i = 0; i < RECORDS && status == VXC_OK; i++)
        status = vxc_las_load_record(las, i == OLD_WKT ? "liblas" : "LASF_Projection", ids[i], &records[i]);
    const locale_t callers = uselocale(plain);
    if (status == VXC_OK) *out = choose(las, records);
    uselocale(callers);
    freelocale(plain);
    for (int i = 0; i < RECORDS; i++) free((void *)records[i].data);
    return status;
}

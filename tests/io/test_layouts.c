/* Columns that nothing names: one layout is read, and two are refused where they differ. Also degrees. */
#include <math.h>
#include <string.h>

#include "io/cloud_files.h"

enum { POINTS = 600 }; /* so that rows of 3, 4, 5 and 6 divide every file */
enum { RAW, TEXT, NPY };

static double noise(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (double)(*state >> 11) / 0x1p53;
}

/* A letter for each column. */
static double value_for(char kind, int point, uint64_t *state) {
    const double u = noise(state);
    switch (kind) {
    case 'x': return 40 * u - 20;
    case 'y': return 30 * u * u - 5;
    case 'z': return 3 * u - 2;
    case 's': return 2 * u - 1;
    case 'u': return u;
    case 'B': return floor(256 * u);
    case 'a': return 255 * u;
    case 'l': return floor(13 * u);
    case 'p': return floor(4096 * u) - 2048;
    case 'F': return 255;
    case 'i': return point;
    case 'b': return floor(2.0 * point / POINTS);
    case 'T': return 1.5e15;
    case 'w': return 60 * u; /* a time, in shuffled rows */
    case 'G': return 3e5 + u;
    case 'h': return 3 * u;
    case 't': return 0.01 * point + 0.005;
    /* A unit vector. */
    case 'n': return cos(point) * sin(0.1 * point);
    case 'm': return sin(point) * sin(0.1 * point);
    default: return cos(0.1 * point);
    }
}

static const char *save_some_rows(int format, const char *kinds, int points) {
    draft *file = new_draft(format == RAW ? "a.bin" : format == TEXT ? "a.txt" : "a.npy");
    if (format == NPY) {
        const char *header =
            text("{'descr':'<f4','fortran_order':False,'shape':(%d,%zu)}", points, strlen(kinds));
        put_bytes(file, "\x93NUMPY\1", 8);
        put(file, "u2", (double)strlen(header));
        put_text(file, "%s", header);
    }
    uint64_t state = 1;
    for (int point = 0; point < points; point++)
        for (const char *kind = kinds; *kind; kind++) {
            const double value = value_for(*kind, point, &state);
            if (format == TEXT)
                put_text(file, "%.6g%c", value, kind[1] ? ' ' : '\n');
            else
                put(file, "f4", value);
        }
    return save(file);
}

static const char *save_rows(int format, const char *kinds) { return save_some_rows(format, kinds, POINTS); }

static const struct {
    const char *name, *kinds, *fields;
    const char *doubtful, *choices;
} layouts[] = {{"position", "xyz", "", NULL, NULL},
               {"intensity", "xyzu", " intensity", NULL, NULL},
               {"bytes_of_intensity_and_a_ring", "xyzBl", " intensity column4", NULL, NULL},
               {"ahead_of_the_scanner", "wxza", " intensity", NULL, NULL},
               {"colour", "xyzBBB", " red green blue", NULL, NULL},
               {"colour_of_a_small_shape", "sssuuu", " red green blue", NULL, NULL},
               {"normals_like_the_positions", "sssnmo", " column3 column4 column5", NULL, NULL},
               {"normals_and_colour", "xyznmoBBB", " column3 column4 column5 red green blue", NULL, NULL},
               {"colour_and_normals", "xyzBBBnmo", " red green blue column6 column7 column8", NULL, NULL},
               {"alpha", "xyzBBBF", " red green blue alpha", NULL, NULL},
               {"signed_intensity_and_colour", "xyzpBBB", " intensity red green blue", NULL, NULL},
               {"averaged_colour_and_labels", "xyzaaall", " red green blue column6 column7", NULL, NULL},
               {"fractions_of_colour_and_a_label", "xyzuuul", " red green blue column6", NULL, NULL},
               {"label", "xyzl", " column3", "intensity", "--columns x,y,z,intensity or --columns x,y,z,_"},
               {"colour_and_label", "xyzBBBl", " column3 column4 column5 column6", "green",
                "--columns x,y,z,red,green,blue,_ or --columns x,y,z,intensity,red,green,blue"},
               {"intensity_ring_and_return", "xyzBlb", " column3 column4 column5", "red",
                "--columns x,y,z,intensity,_,_"}};

TEST_TABLE(names_what_is_certain, ON_CPU, layouts) {
    for (int format = RAW; format <= NPY; format++) {
        note(NOTE_CASE, "format %d", format);
        vxc_cloud *cloud = read_path(save_rows(format, layouts[item].kinds), NULL);
        ck_assert_int_eq(vxc_cloud_positions(cloud).rows, POINTS);
        assert_fields(cloud, text("x y z%s", layouts[item].fields));
        ck_assert_ptr_nonnull(vxc_cloud_assumption(cloud));
        if (layouts[item].doubtful)
            REFUSED(VXC_ERR_FORMAT, layouts[item].choices,
                    vxc_cloud_field(cloud, layouts[item].doubtful, &(vxc_tensor){0}));
    }
}

static const struct {
    const char *name, *kinds;
    int first_format, last_format;
    const char *words;
} ambiguous[] = {{"alike_axes", "sss", RAW, RAW, "--columns 3 or --columns 4"},
                 {"unit_cube_and_colour", "uuuuuu", RAW, RAW, "--columns 6"},
                 {"time_first", "txyz", RAW, NPY, "--columns _,x,y,z"},
                 {"shuffled_time_first", "wxyz", RAW, NPY, "--columns _,x,y,z"},
                 {"shuffled_time_above_a_floor", "wxyh", RAW, NPY, "--columns _,x,y,z"},
                 {"time_before_a_low_scene", "txyu", RAW, NPY, "--columns _,x,y,z"},
                 {"gps_time_first", "Gxyu", RAW, NPY, "--columns _,x,y,z"},
                 {"colour_first", "BBBxyz", TEXT, NPY, "--columns red,green,blue,x,y,z"},
                 {"intensity_first", "uxyz", RAW, NPY, "--columns _,x,y,z"},
                 {"batch_first", "bBBB", RAW, NPY, "--columns _,x,y,z"},
                 {"index_first", "ixyz", NPY, NPY, "--columns _,x,y,z"}};

TEST_TABLE(refuses_a_position_in_doubt, ON_CPU, ambiguous) {
    for (int format = ambiguous[item].first_format; format <= ambiguous[item].last_format; format++) {
        note(NOTE_CASE, "format %d", format);
        assert_unreadable(save_rows(format, ambiguous[item].kinds), NULL, VXC_ERR_FORMAT,
                          ambiguous[item].words);
    }
}

TEST(a_few_points_are_no_excuse, ON_CPU) {
    for (int format = RAW; format <= NPY; format++)
        for (int points = 3; points <= 12; points++) {
            note(NOTE_CASE, "format %d, %d points", format, points);
            const vxc_cloud_options *four = CLOUD_OPTIONS(.raw_columns = 4),
                                    *six = CLOUD_OPTIONS(.raw_columns = 6);
            assert_unreadable(save_some_rows(format, "uxyz", points), four, VXC_ERR_FORMAT, "_,x,y,z");
            assert_unreadable(save_some_rows(format, "wxyz", points), four, VXC_ERR_FORMAT, "_,x,y,z");
            assert_fields(read_path(save_some_rows(format, "xyzu", points), four), "x y z intensity");
            assert_fields(read_path(save_some_rows(format, "xyzl", points), four), "x y z column3");
            assert_fields(read_path(save_some_rows(format, "xyzBlb", points), six),
                          "x y z column3 column4 column5");
        }
}

/* A spinning scanner's frame in firing order, with beams that alternate between the ground and a wall. After
 * x, y and z come a column of the kind `fourth`, where 'r' is the range, and the ring. */
static const char *save_firings(int beams, int points, int columns, char fourth) {
    draft *file = new_draft("a.bin");
    uint64_t state = 1;
    for (int i = 0; i < points; i++) {
        const int beam = i % beams, firing = i / beams;
        const double azimuth = 0.04 * firing, elevation = 0.4 * beam / beams - (beam % 2 ? 0 : 0.5);
        const double range = (beam % 2 ? 30 : -1.8 / sin(elevation)) + noise(&state),
                     flat = range * cos(elevation);
        const double row[] = {flat * cos(azimuth), flat * sin(azimuth), range * sin(elevation),
                              fourth == 'r' ? range : value_for(fourth, i, &state), beam % 2 * beams + beam};
        for (int c = 0; c < columns; c++) put(file, "f4", row[c]);
    }
    return save(file);
}

TEST(interleaved_beams_are_not_taken_for_columns, ON_CPU) {
    for (int beams = 16; beams <= 32; beams *= 2) {
        for (int columns = 3; columns <= 5; columns++) {
            note(NOTE_CASE, "%d beams, %d columns", beams, columns);
            const vxc_cloud *cloud = read_path(save_firings(beams, 2880, columns, 'u'), NULL);
            ck_assert_int_eq(vxc_cloud_positions(cloud).rows, 2880);
        }
        for (int points = 12; points <= 240; points += 12) {
            note(NOTE_CASE, "%d beams, a slice of %d points", beams, points);
            vxc_cloud *cloud = NULL;
            if (vxc_cloud_read(save_firings(beams, points, 3, 'u'), NULL, &cloud) != VXC_OK) {
                ck_assert_ptr_nonnull(strstr(vxc_last_error(), "--columns 3"));
                continue;
            }
            const int64_t rows = vxc_cloud_positions(cloud).rows;
            vxc_cloud_release(cloud);
            ck_assert_int_eq(rows, points);
        }
    }
}

TEST(few_intensities_before_a_ring_are_not_labels, ON_CPU) {
    assert_fields(read_path(save_firings(16, 2880, 5, 'l'), NULL), "x y z intensity column4");
    assert_fields(read_path(save_rows(RAW, "xyzll"), NULL), "x y z column3 column4");
}

TEST(a_range_is_not_an_intensity, ON_CPU) {
    assert_fields(read_path(save_firings(16, 2880, 4, 'r'), NULL), "x y z column3");
}

TEST(refuses_other_orders_and_types_of_raw_values, ON_CPU) {
    draft *planar = new_draft("a.bin"), *halves = new_draft("a.bin");
    uint64_t state = 1;
    for (int axis = 0; axis < 3; axis++)
        for (int point = 0; point < 601; point++) put(planar, "f4", 10 * axis + sin(0.01 * point));
    assert_unreadable(save(planar), NULL, VXC_ERR_FORMAT, "transpose");
    /* The bits of float16 positions from 0.25 to 64, and of intensities from 0.25 to 1. */
    for (int i = 0; i < 4 * 604; i++)
        put(halves, "u2", 0x3400 + floor(noise(&state) * (i % 4 == 3 ? 0x800 : 0x2000)));
    assert_unreadable(save(halves), NULL, VXC_ERR_FORMAT, "--columns");
}

TEST(waymo, ON_CPU) {
    assert_fields(read_path(save_rows(RAW, "xyzauT"), NULL), "x y z intensity elongation column5");
}

TEST(a_counted_pts_file_has_the_intensity_first, ON_CPU) {
    draft *file = new_draft("a.pts");
    put_text(file, "1\n1.5 2 3 9 4 5 6\n");
    assert_fields(read_draft(file), "x y z intensity red green blue");
    file->name = "a.txt";
    assert_fields(read_draft(file), "x y z column3 column4 column5 column6");
}

#define PLY(x, y, z)                                                                                         \
    "ply\nformat ascii 1.0\nelement vertex 1\nproperty float " x "\nproperty float " y "\nproperty float " z \
    "\nend_header\n"

static const struct {
    const char *name, *contents;
    bool degrees;
} places[] = {{"names", "Latitude,Longitude,Altitude\n47.3,8.5,400\n", true},
              {"units", "X (deg) Y (deg) Z (m)\n8.5 47.3 400\n", true},
              {"comment", "# lon lat alt\n8.5 47.3 400\n", true},
              {"ply", PLY("lon", "lat", "alt") "8.5 47.3 400\n", true},
              {"pcd", "# .PCD\nFIELDS longitude latitude z\nPOINTS 1\nDATA ascii\n8.5 47.3 400\n", true},
              {"proportions", "8.5401 47.3701 400\n8.5405 47.3704 410\n", true},
              {"flat_land", "8.54 47.37 400\n8.55 47.38 402\n", true},
              {"metres", "8.5 47.3 400\n9.5 48.3 410\n", false},
              {"both", "lon,lat,x,y,z\n1,2,8.5,47.3,400\n", false}};

TEST_TABLE(degrees, ON_CPU, places) {
    draft *file = new_draft("cloud");
    put_text(file, "%s", places[item].contents);
    vxc_cloud *cloud = read_draft(file);
    ck_assert_double_eq_tol(value_of(cloud, "x", 0), 8.5, 0.1);
    ck_assert_int_eq(vxc_cloud_in_degrees(cloud), places[item].degrees);
}

static const struct {
    const char *name, *wkt;
    int model;
    bool degrees;
} systems[] = {{"geographic_keys", NULL, 2, true},
               {"projected_keys", NULL, 1, false},
               {"compound_wkt", "COMPD_CS[\"a\",GEOGCS[\"WGS 84\"]]", 0, true},
               {"projected_wkt", "PROJCS[\"UTM\",GEOGCS[\"WGS 84\"]]", 0, false}};

TEST_TABLE(degrees_in_las, ON_CPU, systems) {
    enum { HEADER = 227, VLR = 54, BODY = 64, RECORD = 20 };
    draft *file = new_draft("a.las");
    put_text(file, "LASF");
    file->size = HEADER + 2;
    put_text(file, "LASF_Projection");
    file->size = HEADER + VLR;
    if (systems[item].wkt) put_text(file, "%s", systems[item].wkt);
    const int keys[] = {1, 1, 0, 1, 1024, 0, 1, systems[item].model};
    for (int i = 0; !systems[item].wkt && i < COUNT(keys); i++) put(file, "u2", keys[i]);
    file->size = HEADER + VLR + BODY + RECORD;
    put_at(file, 24, "u2", 0x0201);
    put_at(file, 94, "u2", HEADER);
    put_at(file, 96, "u4", HEADER + VLR + BODY);
    put_at(file, 100, "u4", 1);
    put_at(file, 105, "u2", RECORD);
    put_at(file, 107, "u4", 1);
    for (int axis = 0; axis < 3; axis++) put_at(file, 131 + 8 * axis, "f8", 1);
    put_at(file, HEADER + 18, "u2", systems[item].wkt ? 2112 : 34735);
    put_at(file, HEADER + 20, "u2", BODY);
    ck_assert_int_eq(vxc_cloud_in_degrees(read_draft(file)), systems[item].degrees);
}

TEST(float_text_that_keeps_its_digits_is_not_float32, ON_CPU) {
    draft *file = new_draft("a.ply");
    put_text(file, PLY("x", "y", "z") "0.1 2 3\n");
    ck_assert_int_eq(vxc_cloud_position_type(read_draft(file)), VXC_F32);
    replace(file, "0.1", "665187.522");
    ck_assert_int_eq(vxc_cloud_position_type(read_draft(file)), VXC_F64);
}

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <voxconv/runtime/cloud.h>

#include "support/harness.h"

static vxc_status read_bytes(const char *bytes, size_t size, const char *columns, vxc_cloud **cloud) {
    FILE *file = tmpfile();
    ck_assert_ptr_nonnull(file);
    const bool written = fwrite(bytes, 1, size, file) == size && fflush(file) == 0;
    vxc_cloud_options options = VXC_CLOUD_OPTIONS_INIT;
    options.format = VXC_CLOUD_TEXT;
    options.columns = columns;
    vxc_status status = vxc_cloud_read(text("/proc/self/fd/%d", fileno(file)), &options, cloud);
    (void)fclose(file);
    ck_assert(written);
    return status;
}

static void release(void *cloud) { vxc_cloud_release(cloud); }

static vxc_cloud *cloud_of(const char *bytes, size_t size, const char *columns) {
    vxc_cloud *cloud = NULL;
    OK(read_bytes(bytes, size, columns, &cloud));
    defer(release, cloud);
    return cloud;
}

static void assert_refused(const char *bytes, size_t size, const char *columns, const char *words) {
    vxc_cloud *cloud = NULL;
    REFUSED(VXC_ERR_FORMAT, words, read_bytes(bytes, size, columns, &cloud));
    ck_assert_ptr_null(cloud);
}

/* Each field and its values, as in "x 1 4, y 2 5, z 3 6". */
static const char *spell(const vxc_cloud *cloud) {
    const char *all = "";
    for (int64_t i = 0; i < vxc_cloud_field_count(cloud); i++) {
        vxc_tensor field;
        OK(vxc_cloud_field(cloud, vxc_cloud_field_name(cloud, i), &field));
        all = text("%s%s%s", all, i ? ", " : "", vxc_cloud_field_name(cloud, i));
        for (int64_t point = 0; point < field.rows; point++) {
            double value = ((const double *)field.data)[point * field.stride];
            all = isnan(value) ? text("%s nan", all) : text("%s %.15g", all, value);
        }
    }
    return all;
}

typedef struct example {
    const char *name, *contents;
    const char *expected; /* the fields, or words of the message */
    const char *columns;
} example;

#define TWO "x 1.5 -4, y 2.25 5.5, z 3.5 6.5"
#define ROWS "1.5 2.25 3.5\n-4 5.5 6.5\n"
#define CSV "1.5,2.25,3.5\n-4,5.5,6.5\n"
#define ONE "x 1.5, y 2, z 3"
#define PTX(rows) "1\n" rows "\n10 20 30\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n10 20 30 1\n"
#define COLMAP                                                                                               \
    "# 3D point list\n#   POINT3D_ID, X, Y, Z, R, G, B, ERROR, TRACK[] as (IMAGE_ID, POINT2D_IDX)\n# "       \
    "Number of points: 2, mean track length: 2.5\n"
#define NONE "x, y, z"

static const example readable[] = {
    {"spaces", "  1.5   2.25 3.5 \n-4 5.5\t6.5", TWO, NULL},
    {"aligning tabs", "x\ty\tz\n1.5\t\t2.25\t3.5\n-4\t\t5.5\t\t6.5\n", TWO, NULL},
    {"padded commas", "1.5 , 2.25 , 3.5,\n-4, 5.5, 6.5\n", TWO, NULL},
    {"bars", "| X | Y | Z |\n|---|---|---|\n| 1.5 | 2.25 | 3.5 |\n| -4 | 5.5 | 6.5 |\n", TWO, NULL},
    {"CR", "1.5 2.25 3.5\r-4 5.5 6.5\r", TWO, NULL},
    {"BOM, CRLF and Ctrl-Z", "\xEF\xBB\xBFx,y,z\r\n1.5,2.25,3.5\r\n-4,5.5,6.5\r\n\x1A", TWO, NULL},
    {"sep line", "sep=:\nx:y:z\n1.5:2.25:3.5\n-4:5.5:6.5\n", TWO, NULL},
    {"quotes", "\"X\",\"Y\",\"Z\"\n\"1,5\",\"2,25\",\"3,5\"\n\"-4\",\"5,5\",\"6,5\"\n", TWO, NULL},
    {"decimal commas, semicolons", "1,5;2,25;3,5;\n-4;5,5;6,5;\n", TWO, NULL},
    {"decimal commas, tabs", "1,5\t2,25\t3,5\n-4\t5,5\t6,5\n", TWO, NULL},
    {"decimal commas, spaces", "1,5 200,5 300,5\n", "x 1.5, y 200.5, z 300.5", NULL},
    {"one value settles the comma", "1,234;2,345;3,456\n0,123;1;2\n", "x 1.234 0.123, y 2.345 1, z 3.456 2",
     NULL},
    {"thousands", "1,234.5;1,234;1,000,000\n", "x 1234.5, y 1234, z 1000000", NULL},
    {"European thousands", "1.234,5;1.234;5 648 349,25\n", "x 1234.5, y 1234, z 5648349.25", NULL},
    {"exponents", "15e-1 +.2E1 0.3D+01\n", ONE, NULL},
    {"Unicode minus",
     "1.5 2.25 3.5\n\xE2\x88\x92"
     "4 5.5 6.5\n",
     TWO, NULL},
    {"not finite", "nan -inf 1.#QNAN\nNA Infinity 1\n", "x nan nan, y -inf inf, z nan 1", NULL},
    {"titles", "Scan 3 of 12\nMy point cloud\n\n" ROWS, TWO, NULL},
    {"titles above a header", "Site,12,2024\n,,\nx,y,z\nm,m,m\n" CSV ",,\n", TWO, NULL},
    {"comments", "# x y z are in metres\n1.5 2.25 3.5 # first\n// 7 8 9\n%\n-4 5.5 6.5\n", TWO, NULL},
    {"header in a comment", "# columns: z, y, x\n3 2 1.5\n", ONE, NULL},
    {"CloudCompare", "//X,Y,Z,R,G,B\n1\n1.5,2,3,4,5,6\n", ONE ", red 4, green 5, blue 6", NULL},
    {"units", "Y (m) X (US feet) Z [m] Intensity (dB)\n2 1.5 3 7\n", ONE ", intensity 7", NULL},
    {"decorated names", "z_m,Point X,Y coord,Normal X\n3,1.5,2,1\n", ONE ", Normal X 1", NULL},
    {"survey", "Point,Northing,Easting,Elev,Code\nP1,2,1.5,3,\"oak, \"\"old\"\"\"\n", ONE, NULL},
    {"line breaks in a cell", "x,y,z,note\n1.5,2.25,3.5,\"gate 2,\r\n\nwest\"\n-4,5.5,6.5,oak\n", TWO, NULL},
    {"Ouster",
     "# frame num: 0\n# TIMESTAMP (ns), REFLECTIVITY (%), X1 (m), Y1 (m), Z1 (m), X2 (m), Y2 (m), Z2 "
     "(m)\n9,40,1.5,2,3,4,5,6\n",
     ONE ", TIMESTAMP 9, intensity 40, X2 4, Y2 5, Z2 6", NULL},
    {"VeloView", "intensity,laser_id,Points_m_XYZ:0,Points_m_XYZ:1,Points_m_XYZ:2\n40,0,1.5,2,3\n",
     ONE ", intensity 40, laser_id 0", NULL},
    {"float colours", "//X Y Z Rf Gf Bf\n1.5 2 3 0.5 0.25 0.125\n", ONE ", red 0.5, green 0.25, blue 0.125",
     NULL},
    {"lengths before angles", "lon,lat,alt,e,n\n8,9,3,1.5,2\n", ONE ", lon 8, lat 9", NULL},
    {"a sentence as long as a row", "# made by the scanner\n1.5 2 3 0.5\n", ONE ", intensity 0.5", NULL},
    {"a title that starts like OFF", "OFFICE 2\n" ROWS, TWO, NULL},
    {"OBJ",
     "mtllib a.mtl\no box\nv 1.5 2.25 3.5 # first\nvn 0 0 1\nvt 0 1 0\nv -4 5.5 6.5 1\nf 1//1 2//1 \\\n "
     "1//1\nl 1 2 1\n",
     TWO, NULL},
    {"OBJ with colours", "v 1.5 2.25 3.5\nv -4 5.5 6.5 1 0.5 0\n",
     TWO ", red nan 1, green nan 0.5, blue nan 0", NULL},
    {"OFF", "OFF\n# a remark\n2 1 0\n" ROWS "3 0 1 0\n", TWO, NULL},
    {"ModelNet", "OFF2 0 0\n" ROWS, TWO, NULL},
    {"OFF with normals and colours", "CNOFF\n1 0 0\n1.5 2 3 0 0 1 4 5 6 255\n",
     ONE ", nx 0, ny 0, nz 1, red 4, green 5, blue 6", NULL},
    {"PTX", PTX("2") "1 2 3 0.25\n0 0 0 0.5\n" PTX("1") "0 0 1 1\n",
     "x 8 nan 10, y 21 nan 20, z 33 nan 31, intensity 0.25 0.5 1", NULL},
    {"PTX with colours", PTX("1") "1 2 3 0.25 4 5 6\n",
     "x 8, y 21, z 33, intensity 0.25, red 4, green 5, blue 6", NULL},
    {"COLMAP", COLMAP "7 1.5 2.25 3.5 200 190 180 0.3 3 41 6 37\n4 -4 5.5 6.5 10 20 30 0.2 3 38 7 36 6 12\n",
     TWO ", point3d_id 7 4, red 200 10, green 190 20, blue 180 30, error 0.3 0.2", NULL},
    {"z before height", "height,x,y,z\n9,1.5,2,3\n", ONE ", height 9", NULL},
    {"pandas index", ",x,y,z\n0,1.5,2,3\n", ONE ", column3 0", NULL},
    {"unknown header", "a,b,c\n" CSV, TWO, NULL},
    {"repeated header", "x,y,z\n1.5,2.25,3.5\nx,y,z\n-4,5.5,6.5\n", TWO, NULL},
    {"index", "1 1.5 2.25 3.5\n2 -4 5.5 6.5\n", TWO, NULL},
    {"names and descriptions", "A 1.5 2.25 3.5 old oak\nB -4 5.5 6.5 pole\n", TWO, NULL},
    {"text with spaces", "pole 1\t1.5\t2.25\t3.5\npole 2\t-4\t5.5\t6.5\n", TWO, NULL},
    {"mixed codes", "x,y,z,code\n1.5,2.25,3.5,7\n-4,5.5,6.5,CP\n", TWO, NULL},
    {"lists of codes", "x;y;z;codes\n1.5;2.25;3.5;1,2,3\n-4;5.5;6.5;oak,\n", TWO, NULL},
    {"missing intensity", "x,y,z,i\n1.5,2.25,3.5,\n-4,5.5,6.5,7\n", TWO ", intensity nan 7", NULL},
    {"intensity", "1.5 2 3 0.5\n", ONE ", intensity 0.5", NULL},
    {"colour", "1.5 2 3 255 0 9\n", ONE ", red 255, green 0, blue 9", NULL},
    {"normals", "1.5 2 3 0.6 0 0.8\n", ONE ", column3 0.6, column4 0, column5 0.8", NULL},
    {"PTS", "1\n1.5 2 3 -9 4 5 6\n", ONE ", intensity -9, red 4, green 5, blue 6", NULL},
    {"PTS blocks", "1\n1.5 2.25 3.5\n0\n1\n-4 5.5 6.5\n", TWO, NULL},
    {"option over header", "x,y,z,w,v\n3,2,1.5,8,7\n", ONE ", intensity 7", "z,y,x,_,intensity"},
    {"option settles commas", "1,5,2,5,3,5\n", "x 1, y 5, z 2", "x,y,z,_,_,_"},
    {"empty", "", NONE, NULL},
    {"only a header", "Site 4\nx,y,z,intensity\n", NONE ", intensity", NULL},
    {"count of 0", "0\n", NONE, NULL},
};

TEST_TABLE(reads, ON_CPU, readable) {
    const example *e = &readable[item];
    const char *fields = spell(cloud_of(e->contents, strlen(e->contents), e->columns));
    ck_assert_str_eq(fields, e->expected);
}

static const example refusable[] = {
    {"total_row", "id,x,y,z\nSum,1.5,2,3\nP2,4,5,6\nTotal:,5.5,7,9\n",
     "line 4, column 1: \"Total:\" looks like a row of totals", NULL},
    {"thousands or decimals", "1;2;3\n1,234;5;6\n", "line 2, column 1: \"1,234\" is ambiguous", NULL},
    {"thousands beside points", "1.5;1,234;3\n", "\"1,234\" is ambiguous", NULL},
    {"two marks", "1.5;2;3\n1,5;2;3\n", "line 2, column 1: \"1,5\" has another decimal mark", NULL},
    {"commas for both", "1,5,2,5,3,5\n", "line 1: \"1,5,2,5,3,5\" is ambiguous", NULL},
    {"commas for both, header", "x,y,z\n1,5,2,5,3,5\n", "save the file with semicolons", NULL},
    {"unquoted thousands", "289,814.15,4,320,978.61,170.76\n", "is ambiguous", NULL},
    {"point numbers", "1001 1.5 2.5 3.5\n1007 4.5 5.5 6.5\n", "may be x or a point's number", NULL},
    {"short row", "1 2\n" ROWS, "line 1: \"1 2\" has 2 columns, but other rows have 3", NULL},
    {"long row", ROWS "1 2 3 4\n", "line 3: \"1 2 3 4\" has 4 columns", NULL},
    {"lone number", ROWS "7\n", "line 3: \"7\" has 1 columns", NULL},
    {"bad first row", "1.5 two three\n" ROWS, "line 1, column 2: \"two\" is not a number", NULL},
    {"first row with other separator", "1,2,3\n" ROWS, "line 1", NULL},
    {"mixed separators", "1 2 3,4,5,6\n", "one kind of separator", NULL},
    {"unit in a value", "1.5m 2 3 4\n", "\"1.5m\" is not a number", NULL},
    {"comma after each row", "1.5 2 3 4,\n5.5 6 7 8,\n", "line 1, column 4: \"4,\" is not a number", NULL},
    {"semicolon after each row", "1.5,2,3,4;\n", "line 1, column 4: \"4;\" is not a number", NULL},
    {"one stray comma", "x y z t\n1 2 3 0.5\n4 5 6 0.7,\n", "line 3, column 4: \"0.7,\" is not a number",
     NULL},
    {"bar before a value", "x,y,z,t\n1,2,3,|4\n", "line 2, column 4: \"|4\" is not a number", NULL},
    {"overflow", "1e999 2 3\n", "\"1e999\" is not a number", NULL},
    {"text between axes", "1.5,a,2,3\n", "three numbers side by side", NULL},
    {"spreadsheet error", CSV "#REF!,1,2\n", "line 3, column 1: \"#REF!\" is not a number", NULL},
    {"name or comment", "A,1.5,2,3\n#7,4,5,6\n", "may start a name or a comment", NULL},
    {"empty coordinate", CSV "1,,3\n", "line 3, column 2: \"\" is an empty coordinate", NULL},
    {"stray quotes", "x,y,z,note\n1,2,3,\"\n4,5,6,\"\n", "line 2: \"1,2,3,\"\" opens a quote", NULL},
    {"line after a broken cell", "1,2,3,\"a\nb\"\n4,5,six,c\n7,8,9,d\n", "line 3, column 3", NULL},
    {"brackets", "[1.5, 2, 3, 4, 5]\n", "\"[1.5\" is not a number", NULL},
    {"trailing minus", "1.5- 2 3 4\n", "\"1.5-\" is not a number", NULL},
    {"numbered header", "0,1,2\n1.5,2.0,3.0\n", "may be a point or the numbers of the columns", NULL},
    {"title or header", "time a b c\n0.5 1.5 2 3\n", "put # before it if it is a title", NULL},
    {"cut in a row", ROWS "1.5 2", "cut short", NULL},
    {"cut in a number", "1 2 3.250\n1 2 3.125\n1 2 3.375\n1 2 3.1", "line 4, column 3: \"3.1\" is shorter",
     NULL},
    {"too few for the count", "3\n" ROWS, "line 1: the count is 3, but 2 rows follow", NULL},
    {"too many for the count", "1\n" ROWS "0\n", "line 1: the count is 1, but 2 rows follow", NULL},
    {"only a count", "5\n", "the count is 5, but 0 rows follow", NULL},
    {"two columns", "x,y\n1.5,2\n", "no row has three numbers", NULL},
    {"prose", "Dear reader\n", "line 1 is \"Dear reader\"", NULL},
    {"no z", "x,y,speed\n" CSV, "has 0 columns for z", NULL},
    {"x twice", "x,y,z,x\n1,2,3,4\n", "has 2 columns for x", NULL},
    {"unknown wide header", "a,b,c,d\n1.5,2,3,4\n", "does not name x, y and z", NULL},
    {"unknown names in a comment", "# stamp, u, v, w\n0.5,1.5,2,3\n", "does not name x, y and z", NULL},
    {"unknown names with spaces", "# time a b c\n0.5 1.5 2 3\n", "does not name x, y and z", NULL},
    {"too few names in a comment", "# t x y z\n0.5 1.5 2 3 4\n", "has 4 names", NULL},
    {"other names in a sentence", "# the columns are x y z range intensity\n1.5 2 3 0.5 70\n", "has 8 names",
     NULL},
    {"unknown names in another order", "Zval,Yval,Xval\n" CSV, "does not name x, y and z", NULL},
    {"unknown names of degrees", "LatDeg,LonDeg,AltM\n" CSV, "does not name x, y and z", NULL},
    {"prefixed names of degrees", "gps_lat,gps_lon,gps_alt\n" CSV, "does not name x, y and z", NULL},
    {"whole units in a position", "1mm,2mm,3mm,40,50,60\n", "a position that has units", NULL},
    {"polar", "range theta phi\n" ROWS, "does not name x, y and z", NULL},
    {"northing first", "P1 5648349.8 665187.5 241.7\n", "--columns _,x,y,z or --columns _,y,x,z", NULL},
    {"short OBJ vertex", "v 1 2 3\nv 1 2\n", "line 2: a vertex has 2 numbers", NULL},
    {"named rows like OBJ", "v 1 2 3\nw 4 5 6\n", "\"w\" is no keyword", NULL},
    {"OFF cut short", "OFF\n3 1 0\n" ROWS "3 0 1 2\n", "line 5: a vertex has 4 numbers", NULL},
    {"OFF with no faces left", "OFF\n2 1 0\n" ROWS, "truncated", NULL},
    {"OFF miscounted", "OFF\n1 0 0\n" ROWS, "more than the header's 1", NULL},
    {"PTX cut short", PTX("2") "1 2 3 0.5\n", "truncated", NULL},
    {"PTX miscounted", PTX("1") "1 2 3 0.5\n1 2 3 0.5\n", "line 12: a PTX scan starts", NULL},
    {"COLMAP cut short", COLMAP "7 1 2 3 4 5 6 0.3\n", "1 of the 2 points", NULL},
    {"option too short", "1.5 2 3 4\n", "names 3 columns, but the rows from line 1 have 4", "x,y,z"},
};

TEST_TABLE(refuses, ON_CPU, refusable) {
    const example *e = &refusable[item];
    assert_refused(e->contents, strlen(e->contents), e->columns, e->expected);
}

static const example unread[] = {
    {"units in every cell", "x,y,z,intensity\n1.5,2,3,50%\n", "has words, units or nothing", NULL},
    {"units beside a lesser name", "x,y,z,Intensity,reflectivity\n1.5,2,3,12dB,7\n", "has words", NULL},
    {"a word under another name", "x,y,z,remission\n1.5,2,3,0.5\n4,5,6,n.a.\n", "has words", NULL},
    {"units and no header", "1.5 2 3 12dB 0.5\n", "remove the units from column 4", NULL}};

/* VXC_ERR_INVALID would say that there is no such field, and so let --fill stand in for it. */
TEST_TABLE(a_column_of_text_is_not_a_missing_field, ON_CPU, unread) {
    const example *e = &unread[item];
    const vxc_cloud *cloud = cloud_of(e->contents, strlen(e->contents), NULL);
    REFUSED(VXC_ERR_FORMAT, e->expected, vxc_cloud_field(cloud, "intensity", &(vxc_tensor){0}));
}

TEST_EACH(utf16, ON_CPU, 2, item ? "big-endian" : "little-endian") {
    static const char plain[] = "x\ty\tz\r\n" ROWS;
    char wide[2 * sizeof plain] = {0};
    wide[item] = '\xFF';
    wide[!item] = '\xFE';
    for (size_t i = 0; plain[i]; i++) wide[2 + 2 * i + (size_t)item] = plain[i];
    const char *fields = spell(cloud_of(wide, sizeof wide, NULL));
    ck_assert_str_eq(fields, TWO);
    assert_refused(wide, sizeof wide - 1, NULL, "cut short");
    assert_refused(wide + 2, sizeof wide - 2, NULL, "byte-order mark");
}

static void restore_locale(void *name) { (void)setlocale(LC_ALL, name); }

/* The German locale is used where it is installed. */
TEST(survey_coordinates_are_exact, ON_CPU) {
    defer(restore_locale, (char *)text("%s", setlocale(LC_ALL, NULL)));
    (void)setlocale(LC_ALL, "de_DE.UTF-8");
    static const char row[] = "665187,522077;5648349,8950351234567;2,417676930000000084e+02\n";
    const double *xyz = vxc_cloud_positions(cloud_of(row, strlen(row), NULL)).data;
    ck_assert(xyz[0] == 665187.522077 && xyz[1] == 5648349.8950351234567 && xyz[2] == 241.767693);
}

static const char *after_many(const char *row, const char *last) {
    char *all = scratch(3000 * strlen(row) + strlen(last) + 1), *end = all;
    for (int i = 0; i < 3000; i++) end = stpcpy(end, row);
    stpcpy(end, last);
    return all;
}

TEST(rows_past_the_sample_count, ON_CPU) {
    const char *settled = after_many("1,234;2;3\n", "0,5;2;3\n"), *bad = after_many("1 2 3\n", "1 2 x\n");
    const vxc_tensor positions = vxc_cloud_positions(cloud_of(settled, strlen(settled), NULL));
    ck_assert_int_eq(positions.rows, 3001);
    ck_assert_double_eq(*(const double *)positions.data, 1.234);
    assert_refused(bad, strlen(bad), NULL, "line 3001, column 3");
}

TEST(too_many_columns, ON_CPU) {
    const char *line = after_many("1 ", "\n");
    vxc_cloud *cloud = NULL;
    REFUSED(VXC_ERR_UNSUPPORTED, "more than 256 columns", read_bytes(line, strlen(line), NULL, &cloud));
}

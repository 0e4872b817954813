/* Decides what each column of a text cloud is: by the caller's list, by the header, or by custom. */
#include "io/cloud/text/text_layout.h"

#define NAME_THEM "name the columns in a header, or with an option such as --columns _,x,y,z"
#define USE_THE_OPTION "correct the header, or name the columns with an option such as --columns _,x,y,z"

static bool opens_unit(vxc_span cell) { return cell.size > 0 && strchr("([{", *cell.data); }

/* "X (m)" and "X[m]" become "X". */
static vxc_span without_unit(vxc_span name) {
    for (size_t i = 1; i < name.size; i++)
        if (opens_unit(vxc_span_after(name, i))) name.size = i;
    return vxc_span_trim(name);
}

/* The one word of a name such as "X_coord" or "Point X, m" that is not decoration, or else the name. */
static vxc_span stem_of(vxc_span name) {
    static const char gaps[] = " _-./,:";
    vxc_span stem = name;
    int stems = 0;
    for (vxc_span rest = name; rest.size > 0; rest = vxc_span_after(rest, vxc_text_run(rest, gaps))) {
        vxc_span word = {rest.data, 0};
        while (word.size < rest.size && !strchr(gaps, rest.data[word.size])) word.size++;
        rest = vxc_span_after(rest, word.size);
        if (word.size == 0 ||
            vxc_span_among(word, "coord coords coordinate koordinate pos position point utm "
                                 "value in deg degrees m mm cm ft metres meters feet"))
            continue;
        stem = word;
        stems++;
    }
    return stems == 1 ? stem : name;
}

/* By any word of the name, as in "lon", "X (deg)" and "gps_lat". */
static bool is_angle(vxc_span name) {
    for (size_t start = 0, end = 0; end <= name.size; end++) {
        if (end < name.size && !strchr(" _-./,:()[]{}", name.data[end])) continue;
        if (vxc_names_degrees((vxc_span){name.data + start, end - start})) return true;
        start = end + 1;
    }
    return false;
}

typedef struct axis_claim {
    int axis; /* -1 for none */
    int rank; /* higher is surer */
} axis_claim;

static axis_claim claim_of(vxc_span name) {
    /* Ouster numbers the returns, and the first is the position. */
    static const char *const surveyors[3] = {
        "e long rechtswert ostwert xcoord posx px x0 x1", "n hochwert nordwert ycoord posy py y0 y1",
        "h elev level rl hoehe h\xC3\xB6he h\xF6he zcoord posz pz z0 z1"};
    const vxc_span bare = without_unit(name), stem = stem_of(bare);
    /* A file that has both is better read by its lengths than by its angles. */
    if (vxc_axis_of(stem) >= 0 && is_angle(name)) return (axis_claim){vxc_axis_of(stem), 0};
    if (vxc_span_is(stem, "alt")) return (axis_claim){2, 1};
    if (vxc_axis_of(stem) >= 0)
        return (axis_claim){vxc_axis_of(stem), 2 + 2 * (stem.size == 1) + (stem.size == bare.size)};
    if (vxc_axis_of(bare) >= 0) return (axis_claim){vxc_axis_of(bare), 2};
    for (int axis = 0; axis < 3; axis++)
        if (vxc_span_among(stem, surveyors[axis])) return (axis_claim){axis, !is_angle(name)};
    return (axis_claim){-1, 0};
}

/* Splits a header and returns how many axes it names. Between spaces, "(m)" and "Columns:" are no names. */
static int split_names(vxc_span line, char separator, vxc_text_row *names) {
    vxc_text_split(line, separator, names);
    int kept = 0, axes = 0;
    bool in_unit = false;
    for (int i = 0; i < names->filled; i++) {
        const vxc_span name = names->cells[i];
        if (separator == ' ' && name.size > 0) {
            const char last = name.data[name.size - 1];
            const bool skip = in_unit || (i > 0 && opens_unit(name)) || (i == 0 && last == ':');
            in_unit = (in_unit || opens_unit(name)) && !strchr(")]}", last);
            if (skip && kept > 0 && is_angle(name)) /* it stays with its name, as in other headers */
                names->cells[kept - 1].size = (size_t)(name.data + name.size - names->cells[kept - 1].data);
            if (skip) continue;
        }
        names->cells[kept++] = name;
        const int axis = claim_of(name).axis;
        if (axis >= 0) axes |= 1 << axis;
    }
    names->filled = kept;
    return (axes & 1) + (axes >> 1 & 1) + (axes >> 2);
}

/* A header need not have the separator of the rows, but that wins a tie. Leaves the winner in `separator`. */
static int most_axes(vxc_span line, char *separator) {
    vxc_text_row names;
    int most = split_names(line, *separator, &names);
    for (const char *other = VXC_TEXT_SEPARATORS; *other && most < 3; other++) {
        if (*other == *separator || !memchr(line.data, *other, line.size)) continue;
        const int axes = split_names(line, *other, &names);
        if (axes > most) most = axes, *separator = *other;
    }
    return most;
}

static int split_header(vxc_span line, char separator, vxc_text_row *names) {
    most_axes(line, &separator);
    return split_names(line, separator, names);
}

int vxc_text_named_axes(vxc_span line) { return most_axes(line, &(char){' '}); }

static bool has_word(vxc_span line, const char *words) {
    for (vxc_span word; vxc_next_word(&line, &word);)
        if (vxc_span_among(word, words)) return true;
    return false;
}

static bool is_sentence(vxc_span comment) {
    return has_word(comment, "the of by from for with in is are and to at on cloud points scan data file "
                             "export exported generated created");
}

bool vxc_text_lists_names(vxc_span comment, int count) {
    vxc_text_row names;
    for (const char *separator = VXC_TEXT_SEPARATORS; *separator; separator++) {
        if (!memchr(comment.data, *separator, comment.size) || (*separator == ' ' && is_sentence(comment)))
            continue;
        split_names(comment, *separator, &names);
        int words = 0;
        vxc_text_number number;
        while (words < names.filled && vxc_text_parse(names.cells[words], &number) == VXC_CELL_WORD) words++;
        if (words == count && names.filled == count) return true;
    }
    return false;
}

static bool is_vacant(const vxc_text_profile *profile) { return profile->numbers + profile->words == 0; }

/* Puts each name at its column. Empty columns may go without, as may text at the end of a row. */
static bool align_names(vxc_text_layout *layout, vxc_text_row *names) {
    int occupied = 0, last_number = -1;
    for (int i = 0; i < layout->width; i++) {
        occupied += !is_vacant(&layout->profiles[i]);
        if (vxc_text_is_numeric(&layout->profiles[i])) last_number = i;
    }
    if (names->filled == occupied && occupied < layout->width) {
        for (int i = layout->width - 1; i >= 0; i--)
            names->cells[i] = is_vacant(&layout->profiles[i]) ? vxc_span_of("_") : names->cells[--occupied];
        names->filled = layout->width;
    }
    if (names->filled <= last_number || names->filled > layout->cells) return false;
    for (int i = names->filled; i < layout->width; i++) names->cells[i] = vxc_span_of("_");
    if (names->filled > layout->width) layout->width = names->filled;
    return true;
}

static vxc_status declare(vxc_text_layout *layout, int column, vxc_span name, vxc_cloud *cloud) {
    if (vxc_span_is(name, "_")) return VXC_OK;
    layout->targets[column] = cloud->column_count;
    return vxc_cloud_add_column(cloud, name);
}

static vxc_status declare_by_list(vxc_text_layout *layout, const char *list, vxc_cloud *cloud) {
    vxc_text_row names;
    vxc_text_split(vxc_span_of(list), ',', &names);
    VXC_WELL_FORMED(align_names(layout, &names),
                    "--columns names %d columns, but the rows from line %" PRId64
                    " have %d; name each, with _ for one to skip",
                    names.filled, layout->first_line, layout->width);
    for (int i = 0; i < layout->width; i++) VXC_TRY(declare(layout, i, names.cells[i], cloud));
    return VXC_OK;
}

static vxc_status find_axes(const vxc_text_layout *layout, const vxc_text_row *names, int columns[3]) {
    for (int axis = 0; axis < 3; axis++) {
        int rank = 0, rivals = 0;
        for (int i = 0; i < layout->width; i++) {
            const axis_claim claim = claim_of(names->cells[i]);
            if (claim.axis != axis || claim.rank < rank) continue;
            rivals = claim.rank == rank ? rivals + 1 : 1;
            rank = claim.rank;
            columns[axis] = i;
        }
        VXC_WELL_FORMED(
            rivals == 1, "line %" PRId64 ": the header \"%s\" has %d columns for %c; " USE_THE_OPTION,
            layout->header.number, vxc_span_excerpt(layout->header.line).text, rivals, "xyz"[axis]);
    }
    return VXC_OK;
}

/* A word among the values of intensity or colour is an error, and in any other column makes it text. */
static bool is_field(vxc_span name, const vxc_text_profile *profile) {
    if (vxc_span_among(name, "intensity red green blue")) return profile->numbers > 0 || profile->words == 0;
    return profile->numbers > 0 && profile->words == 0;
}

static vxc_status declare_by_header(vxc_text_layout *layout, const vxc_text_row *names, vxc_cloud *cloud) {
    int axes[3] = {0};
    VXC_TRY(find_axes(layout, names, axes));
    cloud->degrees = is_angle(names->cells[axes[0]]) || is_angle(names->cells[axes[1]]);
    for (int axis = 0; axis < 3; axis++)
        VXC_TRY(declare(layout, axes[axis], (vxc_span){&"xyz"[axis], 1}, cloud));
    for (int i = 0; i < layout->width; i++) {
        const vxc_span name = without_unit(names->cells[i]);
        const bool wanted = layout->rows ? is_field(name, &layout->profiles[i]) : name.size > 0;
        if (layout->targets[i] < 0 && wanted) VXC_TRY(declare(layout, i, name, cloud));
    }
    for (int i = 0; i < layout->width; i++) {
        const vxc_span name = without_unit(names->cells[i]);
        if (layout->targets[i] >= 0 || name.size == 0 || vxc_span_is(name, "_")) continue;
        VXC_TRY(vxc_cloud_add_column(cloud, name));
        cloud->columns[cloud->column_count - 1].is_text = true;
    }
    return VXC_OK;
}

/* Whether commas that belong to numbers could have been taken for separators. */
static bool commas_are_ambiguous(const vxc_text_layout *layout, int first) {
    const vxc_text_profile *p = layout->profiles + first;
    if (layout->separator != ',' || layout->width - first < 4) return false;
    bool decimals = !layout->mark && layout->width - first >= 6;
    for (int i = 1; decimals && i < 6; i += 2) decimals = p[i].numbers > 0 && p[i].minus_signs == 0;
    for (int i = 0; i < 3; i++)
        if (!p[i].fractions && p[i + 1].fractions && p[i + 1].three_digits == layout->rows) return true;
    return decimals;
}

/* Whole numbers before three columns of fractions are an index if they count the rows. */
static vxc_status skip_index(const vxc_text_layout *layout, const char *row, int *first) {
    const vxc_text_profile *p = layout->profiles + *first;
    if (layout->width - *first < 4 || layout->rows < 2 || p[0].fractions) return VXC_OK;
    if (!p[1].fractions || !p[2].fractions || !p[3].fractions) return VXC_OK;
    VXC_WELL_FORMED(p[0].steps_of_one == layout->rows - 1,
                    "line %" PRId64 ": in \"%s\" the first number may be x or a point's number; " NAME_THEM,
                    layout->first_line, row);
    ++*first;
    return VXC_OK;
}

/* pandas heads unnamed columns with 0, 1, 2 and so on. */
static bool may_be_numbered_header(const vxc_text_layout *layout) {
    if (layout->separator != ',' || layout->header.number || layout->rows < 2) return false;
    vxc_text_row row;
    vxc_text_split(layout->first_row, ',', &row);
    const int first = row.cells[0].size == 0;
    for (int i = first; i < row.filled && i < layout->width; i++) {
        uint64_t number;
        if (!vxc_parse_count(row.cells[i], &number) || number != (uint64_t)(i - first)) return false;
    }
    return layout->profiles[first].fractions == layout->rows - 1;
}

static bool has_units(const vxc_text_profile *profile) {
    return !vxc_text_is_numeric(profile) && 2 * profile->quantities > profile->words;
}

static vxc_status declare_by_custom(vxc_text_layout *layout, vxc_cloud *cloud) {
    if (!layout->rows) return vxc_cloud_add_columns(cloud, NULL, 3);
    const vxc_excerpt row = vxc_span_excerpt(layout->first_row);
    VXC_WELL_FORMED(!may_be_numbered_header(layout),
                    "line %" PRId64 ": \"%s\" may be a point or the numbers of the columns; replace it with "
                    "names such as x,y,z, or put them above it if it is a point",
                    layout->first_line, row.text);
    int first = 0, count = 0;
    while (first < layout->width && !vxc_text_is_numeric(&layout->profiles[first])) first++;
    VXC_WELL_FORMED(
        first < 2 || !has_units(&layout->profiles[first - 2]) || !has_units(&layout->profiles[first - 1]),
        "line %" PRId64 ": \"%s\" may start with a position that has units; remove them, or " NAME_THEM,
        layout->first_line, row.text);
    VXC_TRY(skip_index(layout, row.text, &first));
    VXC_WELL_FORMED(!commas_are_ambiguous(layout, first),
                    "line %" PRId64
                    ": \"%s\" is ambiguous, since a comma may be inside a number; save it with "
                    "semicolons between the columns or, if every comma parts two columns, " NAME_THEM,
                    layout->first_line, row.text);
    for (int i = first; i < layout->width; i++) {
        const vxc_text_profile *profile = &layout->profiles[i];
        if (count == 3 && has_units(profile)) cloud->unit_column = i + 1;
        if (vxc_text_is_numeric(profile))
            layout->targets[i] = count++;
        else
            VXC_WELL_FORMED(count >= 3 || (is_vacant(profile) && layout->separator == '\t'),
                            "line %" PRId64
                            ": \"%s\" does not start with three numbers side by side; " NAME_THEM,
                            layout->first_line, row.text);
    }
    VXC_TRY(vxc_cloud_add_columns(cloud, NULL, count));
    cloud->row_width = layout->width;
    for (int i = first; i < layout->width; i++)
        if (layout->targets[i] >= 0) cloud->columns[layout->targets[i]].place = i;
    return VXC_OK;
}

/* Whether three names that are not understood still start or end like x, y and z in another order, as in
 * "Zval Yval Xval", or like latitude and longitude. */
static bool hints_at_other_axes(const vxc_text_row *names) {
    bool moved[2] = {false, false}, lettered[2] = {true, true};
    for (int i = 0; i < names->filled; i++) {
        vxc_span name = without_unit(names->cells[i]);
        if (name.size == 0) return false;
        for (int end = 0; end < 2; end++) {
            const int axis = tolower((unsigned char)name.data[end ? name.size - 1 : 0]) - 'x';
            lettered[end] &= axis >= 0 && axis < 3;
            moved[end] |= axis != i;
        }
        if (is_angle(names->cells[i]) || vxc_text_take(&name, "lon") || vxc_text_take(&name, "lat"))
            return true;
    }
    return (lettered[0] && moved[0]) || (lettered[1] && moved[1]);
}

/* A header that cannot be understood still shows that the columns need not follow custom. Three can only be a
 * position, though it may be a polar one or in another order. */
static vxc_status check_unknown_header(const vxc_text_layout *layout, const vxc_text_row *names,
                                       int columns) {
    bool polar = false;
    for (int i = 0; i < names->filled; i++)
        polar |= vxc_span_among(without_unit(names->cells[i]),
                                "range distance radius rho azimuth theta phi angle");
    VXC_WELL_FORMED(
        columns == 3 && !polar && !hints_at_other_axes(names),
        "line %" PRId64
        ": the header \"%s\" does not name x, y and z; %s if it is a title, or else " USE_THE_OPTION,
        layout->header.number, vxc_span_excerpt(layout->header.line).text,
        layout->header.comment ? "delete it" : "put # before it");
    return VXC_OK;
}

/* A comment may mention the axes in passing. Custom serves if the comment agrees with it. */
static bool agrees_with_custom(const vxc_text_layout *layout, const vxc_text_row *names) {
    int next = 0, last = 0;
    for (int i = 0; i < names->filled && next < 3; i++) {
        const int axis = claim_of(names->cells[i]).axis;
        if (axis < 0) continue;
        if (axis != next++) return false;
        last = i;
    }
    if (layout->width == 3) return true;
    /* What follows z must be prose, or a name that custom could give too. */
    if (last + 1 < names->filled) {
        const vxc_span after = stem_of(names->cells[last + 1]);
        if (!is_sentence(after) &&
            !vxc_span_among(after,
                            "coordinates coords positions values m metres meters i intensity reflectance "
                            "reflectivity remission r rf red rgb color colour nx normal normals"))
            return false;
    }
    return last == 2 || is_sentence(layout->header.line);
}

vxc_status vxc_text_declare_columns(vxc_text_layout *layout, const char *names, vxc_cloud *cloud) {
    for (int i = 0; i < VXC_TEXT_MAX_COLUMNS; i++) layout->targets[i] = -1;
    if (!layout->rows) layout->cells = VXC_TEXT_MAX_COLUMNS;
    if (names) return declare_by_list(layout, names, cloud);
    vxc_text_row header;
    /* One such word among others with spaces between them may be part of a title. */
    const int fewest = layout->separator == ' ' ? 2 : 1;
    if (!layout->header.number) return declare_by_custom(layout, cloud);
    if (split_header(layout->header.line, layout->separator, &header) < fewest) {
        VXC_TRY(declare_by_custom(layout, cloud));
        return check_unknown_header(layout, &header, cloud->column_count);
    }
    if (align_names(layout, &header)) return declare_by_header(layout, &header, cloud);
    if (layout->header.comment && agrees_with_custom(layout, &header)) {
        cloud->degrees = is_angle(layout->header.line);
        return declare_by_custom(layout, cloud);
    }
    return VXC_FAIL(
        VXC_ERR_FORMAT,
        "line %" PRId64 ": the header \"%s\" has %d names, but the rows from line %" PRId64
        " have %d columns; %s",
        layout->header.number, vxc_span_excerpt(layout->header.line).text, header.filled, layout->first_line,
        layout->width,
        layout->separator == ',' && layout->width > header.filled
            ? "if numbers have commas in them, save the file with semicolons; else " USE_THE_OPTION
            : USE_THE_OPTION);
}

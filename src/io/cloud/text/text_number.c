/* Respells a cell's number with a decimal point and no thousands separators, and tells how it was spelt. */
#include <math.h>

#include "io/cloud/text/text_scan.h"

enum { MAX_SPELLING = 400 };

typedef struct respelling {
    vxc_span rest;
    size_t size;
    char text[MAX_SPELLING]; /* never longer than the cell */
} respelling;

static int take_digits(respelling *number) {
    const vxc_span rest = number->rest;
    char *to = number->text + number->size;
    size_t count = 0;
    for (; count < rest.size && vxc_text_is_digit(rest.data[count]); count++) to[count] = rest.data[count];
    number->size += count;
    number->rest = vxc_span_after(rest, count);
    return (int)count;
}

static bool take_minus(vxc_span *rest) {
    if (vxc_text_take(rest, "-") || vxc_text_take(rest, "\xE2\x88\x92")) return true;
    vxc_text_take(rest, "+");
    return false;
}

/* Fortran writes D for E. */
static void take_exponent(respelling *number) {
    vxc_span after = number->rest;
    if (!vxc_text_take(&after, "e") && !vxc_text_take(&after, "d")) return;
    const bool negative = take_minus(&after);
    if (after.size == 0 || !vxc_text_is_digit(*after.data)) return;
    number->text[number->size++] = 'e';
    if (negative) number->text[number->size++] = '-';
    number->rest = after;
    take_digits(number);
}

static bool at_mark(vxc_span rest) { return rest.size > 0 && (*rest.data == '.' || *rest.data == ','); }

/* Takes a thousands separator if exactly three digits follow. Returns it, or ' ' for any kind of space. */
static char take_group_mark(vxc_span *rest) {
    vxc_span after = *rest;
    char mark = ' ';
    if (after.size < 4) return 0;
    if (at_mark(after) || *after.data == '\'' || *after.data == ' ') {
        mark = *after.data;
        after = vxc_span_after(after, 1);
    } else if (!vxc_text_take(&after, VXC_TEXT_NO_BREAK_SPACE) && !vxc_text_take(&after, "\xE2\x80\xAF")) {
        return 0;
    }
    size_t digits = 0;
    while (digits < 4 && digits < after.size && vxc_text_is_digit(after.data[digits])) digits++;
    if (digits != 3) return 0;
    *rest = after;
    return mark;
}

/* Takes the groups after the first digits of a number such as 1,234,567.8 or 1 234,5. */
static void take_groups(respelling *spelling, vxc_text_number *number) {
    vxc_span after = spelling->rest;
    const char mark = take_group_mark(&after);
    if (!mark) return;
    if (at_mark(spelling->rest)) {
        number->doubtful = after.size == 3;
        if (!at_mark(vxc_span_after(after, 3))) return;
        number->mark = mark == '.' ? ',' : '.';
    }
    number->grouped = true;
    do {
        spelling->rest = after;
        take_digits(spelling);
        after = spelling->rest;
    } while (take_group_mark(&after) == mark);
}

/* Tells the end of a value with a unit or a slip, such as 1.5m or 1.5-, from that of a date or a name. */
static bool is_debris(vxc_span rest) {
    for (size_t i = 0; i + 1 < rest.size; i++)
        if (strchr(".,:/-_", rest.data[i])) return false;
    return true;
}

/* NaN, infinity, and a missing value as R, databases and spreadsheets spell it. */
static bool parse_special(vxc_span cell, double *value) {
    if (vxc_span_among(cell, "na n/a #n/a null none")) return true;
    if (vxc_parse_number(cell, value)) return true;
    *value = NAN;
    return false;
}

vxc_cell_kind vxc_text_parse(vxc_span cell, vxc_text_number *number) {
    *number = (vxc_text_number){.value = NAN};
    if (cell.size == 0) return VXC_CELL_EMPTY;
    /* In "1," and ",1" the comma is a separator. */
    if (cell.size > MAX_SPELLING || *cell.data == ',' || cell.data[cell.size - 1] == ',')
        return VXC_CELL_WORD;
    respelling spelling;
    spelling.rest = cell;
    spelling.size = 0;
    const bool bracketed = *cell.data == '(' || *cell.data == '[';
    if (bracketed) spelling.rest = vxc_span_after(cell, vxc_text_run(cell, "([ "));
    const bool negative = take_minus(&spelling.rest);
    const int leading = take_digits(&spelling);
    if (leading >= 1 && leading <= 3 && *spelling.text != '0') take_groups(&spelling, number);
    if (at_mark(spelling.rest)) {
        if (number->mark && number->mark != *spelling.rest.data) return VXC_CELL_WORD;
        number->mark = *spelling.rest.data;
        spelling.text[spelling.size++] = '.';
        spelling.rest = vxc_span_after(spelling.rest, 1);
        number->decimals = take_digits(&spelling);
    }
    take_exponent(&spelling);

    if (!bracketed && spelling.rest.size == 0 && leading + number->decimals > 0 &&
        vxc_parse_number((vxc_span){spelling.text, spelling.size}, &number->value)) {
        if (negative) number->value = -number->value;
        return isfinite(number->value) ? VXC_CELL_NUMBER : VXC_CELL_DAMAGED;
    }
    const bool damaged = (number->decimals > 0 || (bracketed && leading > 0)) && is_debris(spelling.rest);
    *number = (vxc_text_number){.value = NAN};
    if (parse_special(cell, &number->value)) return VXC_CELL_NUMBER;
    return damaged ? VXC_CELL_DAMAGED : VXC_CELL_WORD;
}

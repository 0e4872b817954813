#include "io/printable.h"

#include <stdio.h>

#include "core/status.h"

int vxc_printable_size(const char *text) {
    static const uint32_t least[] = {0, ' ', 0xA0, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    int size = bytes[0] < 0x7F ? 1 : bytes[0] < 0xC0 ? 0 : bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    uint32_t code = size == 1 ? bytes[0] : bytes[0] & 0xFFU >> size;
    for (int i = 1; i < size; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return 0;
        code = code << 6 | (bytes[i] & 0x3F);
    }
    return code >= least[size] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF) ? size : 0;
}

void vxc_make_printable(char *text) {
    while (*text) {
        int size = vxc_printable_size(text);
        if (size == 0) *text = '?';
        text += size ? size : 1;
    }
}

vxc_status vxc_blame_file(const char *path, vxc_status status) {
    if (status == VXC_OK) return VXC_OK;
    char cause[800]; /* leaves room for the path, so that no character is cut in two */
    (void)snprintf(cause, sizeof cause, "%s", vxc_last_error());
    vxc_make_printable(cause);
    return VXC_FAIL(status, "%s: %s", path, cause);
}

/* The types of number that files store, and where in a record one lies. */
#ifndef VXC_IO_CLOUD_SCALAR_H
#define VXC_IO_CLOUD_SCALAR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct vxc_scalar {
    char kind;    /* 'i', 'u' or 'f' */
    uint8_t size; /* in bytes */
    bool big_endian;
} vxc_scalar;

typedef struct vxc_source {
    vxc_scalar type;
    size_t offset;       /* of the first point's value */
    size_t stride;       /* 0 for the size of a record */
    uint8_t shift, bits; /* unless `bits` is 0, the value is this part of an unsigned integer */
    double scale, bias;  /* unless `scale` is 0, the value is the stored one * scale + bias */
} vxc_source;

/* Whether vxc_decode() reads this kind and size. */
bool vxc_scalar_exists(char kind, uint64_t size);

/* These need no alignment. */
uint64_t vxc_load_unsigned(const char *bytes, int size, bool big_endian);
double vxc_decode(vxc_scalar type, const char *bytes);

/* The value of a number that was written as text for a column of this type. */
double vxc_as_declared(vxc_scalar type, double written);

#endif

/* The encodings that have no parameters, and the sum or product of several encodings. */
#ifndef VXC_FIELDS_ENCODING_FIXED_LOOPS_H
#define VXC_FIELDS_ENCODING_FIXED_LOOPS_H

#include "fields/encoding/pass.h"

enum { VXC_MAX_DEGREE = 8 };

typedef struct vxc_fixed_args {
    vxc_encoding_pass pass;
    vxc_encoding_kind kind;
    int32_t inputs, terms;
    bool backward;
    double scale, offset;
    double norms[VXC_MAX_DEGREE][VXC_MAX_DEGREE]; /* of the harmonics, by l and m */
} vxc_fixed_args;

/* Adds `sign` times the integral of the kernel (15/16) (1 - u^2)^2 up to u, and its two derivatives. */
VXC_GENERIC void vxc_add_blob(real u, real sign, real *f) {
    if (u <= -1) return;
    const real square = u * u, rest = u >= 1 ? 0 : 1 - square;
    f[0] += sign * (u >= 1 ? 1 : (real)0.5 + u * (15 - square * (10 - 3 * square)) / 16);
    f[1] += sign * 15 * rest * rest / 16;
    f[2] -= sign * 15 * u * rest / 4;
}

/* Output k of one input. */
VXC_GENERIC void vxc_term_jet(const vxc_fixed_args *a, real x, real direction, int32_t k, real *jet) {
    real f[3] = {0, 0, 0};
    if (a->kind == VXC_ENCODING_IDENTITY) {
        f[0] = x * (real)a->scale + (real)a->offset, f[1] = (real)a->scale;
    } else if (a->kind == VXC_ENCODING_FREQUENCY) {
        /* Whole turns are taken off exactly, before pi rounds anything. */
        const real pi = (real)3.14159265358979323846, octave = (real)(INT64_C(1) << k / 2);
        const real turns = x * octave / 2, angle = 2 * pi * (turns - rint(turns));
        const real sine = sin(angle), cosine = cos(angle);
        f[0] = k % 2 ? cosine : sine, f[1] = pi * octave * (k % 2 ? -sine : cosine);
        f[2] = -pi * octave * pi * octave * f[0];
    } else if (a->kind == VXC_ENCODING_TRIANGLE_WAVE) {
        const real octave = (real)(INT64_C(1) << k), turns = x * octave / 2 + (real)k / 4;
        const real from_middle = turns - floor(turns) - (real)0.5;
        f[0] = 4 * fabs(from_middle) - 1, f[1] = from_middle < 0 ? -2 * octave : 2 * octave;
    } else {
        const real bins = (real)a->terms;
        for (int wrap = -1; wrap <= 1; wrap++) {
            const real left = (real)(k + wrap * a->terms) - x * bins;
            vxc_add_blob(left + 1, (real)1, f);
            vxc_add_blob(left, (real)-1, f);
        }
        f[1] *= -bins, f[2] *= bins * bins;
    }
    vxc_make_jet(jet, f[0], f[1], f[2], true, direction);
}

/* An item is one output. */
VXC_GENERIC void vxc_encode_terms_at(const vxc_fixed_args *a, int64_t i) {
    const vxc_encoding_pass *p = &a->pass;
    const int64_t width = (int64_t)a->inputs * a->terms, row = vxc_div(i, width), column = i - row * width;
    const int64_t input = vxc_div(column, a->terms);
    if (row >= vxc_live(p->rows)) return;
    real jet[VXC_JET];
    vxc_term_jet(a, VXC_GET(&p->in, row, input), VXC_GET(&p->direction, row, input),
                 (int32_t)(column - input * a->terms), jet);
    vxc_store_jet(p, row, column, jet);
}
VXC_REAL_LOOP(vxc_encode_terms, vxc_fixed_args)

/* An item is one input. */
VXC_GENERIC void vxc_terms_backward_at(const vxc_fixed_args *a, int64_t i) {
    const vxc_encoding_pass *p = &a->pass;
    const int64_t row = vxc_div(i, a->inputs), input = i - row * a->inputs;
    if (row >= vxc_live(p->rows)) return;
    const real x = VXC_GET(&p->in, row, input), direction = VXC_GET(&p->direction, row, input);
    real sum = 0, jet[VXC_JET];
    for (int32_t k = 0; k < a->terms; k++) {
        vxc_term_jet(a, x, direction, k, jet);
        sum += vxc_pull_back(p, row, input * a->terms + k, jet);
    }
    vxc_add_to_grad_in(p, row, input, sum);
}
VXC_REAL_LOOP(vxc_terms_backward, vxc_fixed_args)

/* Stores one harmonic, or going backward returns its share of the gradient. */
VXC_GENERIC real vxc_use_harmonic(const vxc_fixed_args *a, int64_t row, int32_t column, real norm,
                                  const real *polar, const real *around) {
    real jet[VXC_JET];
    vxc_multiply_jets(jet, polar, around);
    VXC_EACH_OF_JET(j) jet[j] *= norm;
    if (a->backward) return vxc_pull_back(&a->pass, row, column, jet);
    vxc_store_jet(&a->pass, row, column, jet);
    return 0;
}

/* Y(l, +-m) is a norm, times the m-th derivative of Legendre's polynomial l at z, times the real or the
 * imaginary part of (x + iy)^m. An item is a row, or going backward one of its three inputs. */
VXC_GENERIC void vxc_harmonics_at(const vxc_fixed_args *a, int64_t i) {
    const vxc_encoding_pass *p = &a->pass;
    const int64_t row = a->backward ? i / 3 : i, input = i % 3;
    if (row >= vxc_live(p->rows)) return;
    real axes[3][VXC_JET], cosine[VXC_JET] = {1, 0, 0, 0}, sine[VXC_JET] = {0}, sum = 0;
    VXC_UNROLL
    for (int d = 0; d < 3; d++)
        vxc_make_jet(axes[d], 2 * VXC_GET(&p->in, row, d) - 1, (real)2, (real)0, d == input,
                     VXC_GET(&p->direction, row, d));
    for (int32_t m = 0; m < a->terms; m++) {
        real polar[VXC_JET] = {1, 0, 0, 0}, lower[VXC_JET] = {0}, t[4][VXC_JET];
        for (int32_t l = m; l < a->terms; l++) {
            sum += vxc_use_harmonic(a, row, l * l + l + m, (real)a->norms[l][m], polar, cosine);
            if (m) sum += vxc_use_harmonic(a, row, l * l + l - m, (real)a->norms[l][m], polar, sine);
            vxc_multiply_jets(t[0], polar, axes[2]);
            const real share = 1 / (real)(l + 1 - m);
            VXC_EACH_OF_JET(j) {
                const real next = ((real)(2 * l + 1) * t[0][j] - (real)(l + m) * lower[j]) * share;
                lower[j] = polar[j], polar[j] = next;
            }
        }
        VXC_UNROLL
        for (int k = 0; k < 4; k++) vxc_multiply_jets(t[k], k < 2 ? cosine : sine, axes[k % 2]);
        VXC_EACH_OF_JET(j) cosine[j] = t[0][j] - t[3][j], sine[j] = t[1][j] + t[2][j];
    }
    if (a->backward) vxc_add_to_grad_in(p, row, input, sum);
}
VXC_REAL_LOOP(vxc_harmonics, vxc_fixed_args)

/* The parts lie side by side in `values` and `tangents`, and so do their gradients. */
typedef struct vxc_join_args {
    vxc_encoding_pass pass;
    bool product;
    int32_t width, parts;
    vxc_view values, tangents, grads, grad_tangents;
} vxc_join_args;

/* Takes every part but `left_out` into a value and its tangent. */
VXC_GENERIC void vxc_join_parts(const vxc_join_args *a, int64_t row, int64_t column, int32_t left_out,
                                real *value, real *tangent) {
    for (int32_t part = 0; part < a->parts; part++) {
        if (part == left_out) continue;
        const int64_t at = (int64_t)part * a->width + column;
        const real x = VXC_GET(&a->values, row, at), dx = VXC_GET(&a->tangents, row, at);
        *tangent = a->product ? *tangent * x + *value * dx : *tangent + dx;
        *value = a->product ? *value * x : *value + x;
    }
}

/* An item is one output. With `grads` it goes backward through a product. */
VXC_GENERIC void vxc_join_at(const vxc_join_args *a, int64_t i) {
    const vxc_encoding_pass *p = &a->pass;
    const int64_t row = vxc_div(i, a->width), column = i - row * a->width;
    if (row >= vxc_live(p->rows)) return;
    if (!a->grads.data) {
        real jet[VXC_JET] = {(real)a->product, 0, 0, 0};
        vxc_join_parts(a, row, column, -1, &jet[VXC_VALUE], &jet[VXC_BY_DIRECTION]);
        vxc_store_jet(p, row, column, jet);
    }
    for (int32_t part = 0; a->grads.data && part < a->parts; part++) {
        real grad = VXC_GET(&p->grad, row, column), tangent = VXC_GET(&p->grad_tangent, row, column);
        vxc_join_parts(a, row, column, part, &grad, &tangent);
        VXC_SET(&a->grads, row, (int64_t)part * a->width + column, grad);
        VXC_SET(&a->grad_tangents, row, (int64_t)part * a->width + column, tangent);
    }
}
VXC_REAL_LOOP(vxc_join, vxc_join_args)

#endif

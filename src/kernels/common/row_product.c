/* A block of up to 6 rows by 2 vectors stays in 12 registers over the whole depth. Input rows are read in
 * place, an element at a time, so nothing is gathered or packed. */
#include "kernels/common/row_product.h"

enum { PANEL_VECTORS = 2 };

#define UNROLLED _Pragma("GCC unroll 6")

/* Defines the vxc_multiplier `name`, for vectors of `bytes`. A panel stays in the first-level cache while all
 * the rows pass it. */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and attributes
#define MULTIPLIER(name, target, element, bytes)                                                             \
    typedef element name##_vector __attribute__((vector_size(bytes), aligned(sizeof(element)), may_alias));  \
                                                                                                             \
    target VXC_INLINE void name##_block(const vxc_row_product *p, int64_t panel, int64_t first, int rows) {  \
        const name##_vector *w = (const name##_vector *)p->matrix + panel * p->depth * PANEL_VECTORS;        \
        const void *const *in = p->in + first;                                                               \
        name##_vector sums[VXC_ROWS_AT_ONCE][PANEL_VECTORS];                                                 \
        UNROLLED for (int r = 0; r < rows; r++) {                                                            \
            __builtin_prefetch((name##_vector *)p->sums[first + r] + panel * PANEL_VECTORS);                 \
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) sums[r][v] = (name##_vector){0};                \
        }                                                                                                    \
        for (int64_t k = 0; k < p->depth; k++, w += PANEL_VECTORS) {                                         \
            UNROLLED for (int r = 0; r < rows; r++) {                                                        \
                element x = ((const element *)in[r])[k * p->step];                                           \
                UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) sums[r][v] += x * w[v];                     \
            }                                                                                                \
        }                                                                                                    \
        UNROLLED for (int r = 0; r < rows; r++) {                                                            \
            name##_vector *to = (name##_vector *)p->sums[first + r] + panel * PANEL_VECTORS;                 \
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) to[v] += sums[r][v];                            \
        }                                                                                                    \
    }                                                                                                        \
                                                                                                             \
    target static void name##_run(const vxc_row_product *product) {                                          \
        const vxc_row_product p = *product;                                                                  \
        for (int64_t panel = 0; panel < p.panels; panel++) {                                                 \
            int64_t r = 0;                                                                                   \
            for (; r + VXC_ROWS_AT_ONCE <= p.rows; r += VXC_ROWS_AT_ONCE)                                    \
                name##_block(&p, panel, r, VXC_ROWS_AT_ONCE);                                                \
            switch (p.rows - r) {                                                                            \
            case 5: name##_block(&p, panel, r, 5); break;                                                    \
            case 4: name##_block(&p, panel, r, 4); break;                                                    \
            case 3: name##_block(&p, panel, r, 3); break;                                                    \
            case 2: name##_block(&p, panel, r, 2); break;                                                    \
            case 1: name##_block(&p, panel, r, 1); break;                                                    \
            default: break;                                                                                  \
            }                                                                                                \
        }                                                                                                    \
    }                                                                                                        \
                                                                                                             \
    static const vxc_multiplier name = {name##_run, PANEL_VECTORS * (bytes) / sizeof(element)}
// NOLINTEND(bugprone-macro-parentheses)

MULTIPLIER(base_f32, , float, 16);
MULTIPLIER(base_f64, , double, 16);
MULTIPLIER(avx2_f32, VXC_FOR_AVX2, float, 32);
MULTIPLIER(avx2_f64, VXC_FOR_AVX2, double, 32);
MULTIPLIER(avx512_f32, VXC_FOR_AVX512, float, 64);
MULTIPLIER(avx512_f64, VXC_FOR_AVX512, double, 64);

vxc_multiplier vxc_multiplier_for(vxc_isa isa, vxc_dtype dtype) {
    static const vxc_multiplier *const multipliers[VXC_ISA_COUNT][2] = {
        {&base_f32, &base_f64}, {&avx2_f32, &avx2_f64}, {&avx512_f32, &avx512_f64}};
    return *multipliers[isa][dtype == VXC_F64];
}

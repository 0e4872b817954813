/* A chain of element-wise steps, which one kernel runs without storing what lies between them. */
#ifndef VXC_KERNELS_ROWWISE_CHAIN_H
#define VXC_KERNELS_ROWWISE_CHAIN_H

#include "core/portable.h"
#include "voxconv/activation.h"
#include "voxconv/runtime/function.h"

typedef enum vxc_function_kind {
    VXC_NO_FUNCTION = 0,
    VXC_UNARY,
    VXC_BINARY,
    VXC_TO_ONE_CHANNEL,
    VXC_TO_EACH_CHANNEL
} vxc_function_kind;

/* Each value of vxc_function, with its name in a model file and its kind. */
/* clang-format off */
#define VXC_EACH_FUNCTION(X)                                                                                 \
    X(ABS, "abs", UNARY) X(SIGN, "sign", UNARY) X(FLOOR, "floor", UNARY) X(CEIL, "ceil", UNARY)              \
    X(ROUND, "round", UNARY) X(TRUNC, "trunc", UNARY) X(SQUARE, "square", UNARY) X(SQRT, "sqrt", UNARY)      \
    X(EXP, "exp", UNARY) X(EXPM1, "expm1", UNARY) X(LOG, "log", UNARY) X(LOG1P, "log1p", UNARY)              \
    X(SIN, "sin", UNARY) X(COS, "cos", UNARY) X(TAN, "tan", UNARY) X(ASIN, "asin", UNARY)                    \
    X(ACOS, "acos", UNARY) X(ATAN, "atan", UNARY) X(TANH, "tanh", UNARY) X(ERF, "erf", UNARY)                \
    X(SOFTPLUS, "softplus", UNARY)                                                                           \
    X(ADD, "add", BINARY) X(SUBTRACT, "subtract", BINARY) X(MULTIPLY, "multiply", BINARY)                    \
    X(DIVIDE, "divide", BINARY) X(POWER, "power", BINARY) X(MINIMUM, "minimum", BINARY)                      \
    X(MAXIMUM, "maximum", BINARY) X(ATAN2, "atan2", BINARY) X(LESS, "less", BINARY)                          \
    X(LESS_EQUAL, "less_equal", BINARY) X(EQUAL, "equal", BINARY) X(NOT_EQUAL, "not_equal", BINARY)          \
    X(MASK, "mask", BINARY)                                                                                  \
    X(SUM, "sum", TO_ONE_CHANNEL) X(MEAN, "mean", TO_ONE_CHANNEL) X(MAX, "max", TO_ONE_CHANNEL)              \
    X(MIN, "min", TO_ONE_CHANNEL) X(LOGSUMEXP, "logsumexp", TO_ONE_CHANNEL) X(NORM, "norm", TO_ONE_CHANNEL)  \
    X(SOFTMAX, "softmax", TO_EACH_CHANNEL) X(LOG_SOFTMAX, "log_softmax", TO_EACH_CHANNEL)                    \
    X(NORMALIZE, "normalize", TO_EACH_CHANNEL)
/* clang-format on */

#ifndef __CUDACC__
static inline vxc_function_kind vxc_kind_of(vxc_function function) {
#define VXC_KIND_CASE(value, name, kind)                                                                     \
    case VXC_FUNCTION_##value: return VXC_##kind;
    switch (function) { VXC_EACH_FUNCTION(VXC_KIND_CASE) } // NOLINT(bugprone-branch-clone): a table
#undef VXC_KIND_CASE
    return VXC_NO_FUNCTION;
}
#endif

typedef enum vxc_link_kind {
    VXC_LINK_FUNCTION,   /* function(x), or with an operand function(x, operand) */
    VXC_LINK_ACTIVATION, /* activation(x), with alpha */
    VXC_LINK_AFFINE      /* x * operand + shift */
} vxc_link_kind;

/* A tensor with one channel stands for every channel. */
typedef struct vxc_link {
    vxc_link_kind kind;
    vxc_function function;
    vxc_activation activation;
    bool reversed;    /* the operand is the function's first argument */
    bool is_constant; /* the operand has one row, for all rows; so has the shift */
    double alpha, epsilon;
    vxc_tensor operand, shift;
    const vxc_rowmap *map; /* NULL, or sends each row to the operand's; with none there, the operand is 0 */
} vxc_link;

enum { VXC_MAX_LINKS = 8 };

#endif

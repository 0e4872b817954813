/* The arithmetic that a model's nodes can do on each row. */
#ifndef VOXCONV_RUNTIME_FUNCTION_H
#define VOXCONV_RUNTIME_FUNCTION_H

/* Each gives what PyTorch's function of that name does, for NaN and infinities too. */
typedef enum vxc_function {
    /* Of one element, for VXC_OP_ELEMENTWISE. */
    VXC_FUNCTION_ABS = 0,
    VXC_FUNCTION_SIGN = 1,
    VXC_FUNCTION_FLOOR = 2,
    VXC_FUNCTION_CEIL = 3,
    VXC_FUNCTION_ROUND = 4, /* ties go to the even number */
    VXC_FUNCTION_TRUNC = 5,
    VXC_FUNCTION_SQUARE = 6,
    VXC_FUNCTION_SQRT = 7,
    VXC_FUNCTION_EXP = 8,
    VXC_FUNCTION_EXPM1 = 9,
    VXC_FUNCTION_LOG = 10,
    VXC_FUNCTION_LOG1P = 11,
    VXC_FUNCTION_SIN = 12,
    VXC_FUNCTION_COS = 13,
    VXC_FUNCTION_TAN = 14,
    VXC_FUNCTION_ASIN = 15,
    VXC_FUNCTION_ACOS = 16,
    VXC_FUNCTION_ATAN = 17,
    VXC_FUNCTION_TANH = 18,
    VXC_FUNCTION_ERF = 19,
    VXC_FUNCTION_SOFTPLUS = 20, /* log(1 + exp(x)) */

    /* Of two elements a and b, for VXC_OP_ELEMENTWISE. A comparison gives 1 or 0. */
    VXC_FUNCTION_ADD = 64,
    VXC_FUNCTION_SUBTRACT = 65,
    VXC_FUNCTION_MULTIPLY = 66,
    VXC_FUNCTION_DIVIDE = 67,
    VXC_FUNCTION_POWER = 68,
    VXC_FUNCTION_MINIMUM = 69,
    VXC_FUNCTION_MAXIMUM = 70,
    VXC_FUNCTION_ATAN2 = 71,
    VXC_FUNCTION_LESS = 72,
    VXC_FUNCTION_LESS_EQUAL = 73,
    VXC_FUNCTION_EQUAL = 74,
    VXC_FUNCTION_NOT_EQUAL = 75,
    VXC_FUNCTION_MASK = 76, /* a where b is not 0, and else 0 even if a is not finite */

    /* Of a row's channels, for VXC_OP_ALONG_CHANNELS. These give one channel. */
    VXC_FUNCTION_SUM = 128,
    VXC_FUNCTION_MEAN = 129,
    VXC_FUNCTION_MAX = 130,
    VXC_FUNCTION_MIN = 131,
    VXC_FUNCTION_LOGSUMEXP = 132,
    VXC_FUNCTION_NORM = 133, /* the p-norm, where p is the node's alpha */

    /* These keep the number of channels. */
    VXC_FUNCTION_SOFTMAX = 160,
    VXC_FUNCTION_LOG_SOFTMAX = 161,
    VXC_FUNCTION_NORMALIZE = 162 /* x / max(the norm, epsilon) */
} vxc_function;

#endif

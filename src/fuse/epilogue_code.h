/* The operations of an epilogue. The GPU kernels read this file too, so it includes nothing. */
#ifndef FUSE_EPILOGUE_CODE_H
#define FUSE_EPILOGUE_CODE_H

/* What happens to the running value x. `y` is the operand. */
typedef enum epilogue_code {
    EPILOGUE_ADD,
    EPILOGUE_ADD_SCALED, /* x + alpha * y */
    EPILOGUE_SUBTRACT,
    EPILOGUE_SUBTRACT_FROM, /* y - x */
    EPILOGUE_MULTIPLY,
    EPILOGUE_DIVIDE,
    EPILOGUE_DIVIDE_INTO, /* y / x */
    EPILOGUE_MAX,
    EPILOGUE_MIN,
    EPILOGUE_PRELU,
    EPILOGUE_POWER,    /* x to the y, with the special cases of C's pow */
    EPILOGUE_POWER_OF, /* y to the x */

    /* From here on there is no operand. */
    EPILOGUE_SCALE, /* alpha * x */
    EPILOGUE_CLAMP, /* to [alpha, beta] */
    EPILOGUE_LEAKY_RELU,
    EPILOGUE_SIGMOID,
    EPILOGUE_TANH,
    EPILOGUE_GELU,
    EPILOGUE_GELU_TANH,
    EPILOGUE_SWISH, /* x * sigmoid(alpha * x) */
    EPILOGUE_HARD_SIGMOID,
    EPILOGUE_HARD_SWISH,
    EPILOGUE_EXP,
    EPILOGUE_ERF,
    EPILOGUE_SQRT,
    EPILOGUE_RECIPROCAL,
    EPILOGUE_ABS,
    EPILOGUE_SQUARE,
    EPILOGUE_CUBE,
    EPILOGUE_ROUND,
    EPILOGUE_FLOOR,
    EPILOGUE_CEIL,
    EPILOGUE_SIGN,
    EPILOGUE_LOG,
    EPILOGUE_SIN,
    EPILOGUE_COS,
    EPILOGUE_ELU,  /* beta * (x < 0 ? alpha * expm1(x) : x), so also Selu */
    EPILOGUE_CELU, /* x < 0 ? alpha * expm1(x / alpha) : x */
    EPILOGUE_SOFTPLUS,
    EPILOGUE_SOFTSIGN,
    EPILOGUE_MISH
} epilogue_code;

#define MAX_EPILOGUE 8

typedef struct epilogue_op {
    int code;
    int node;    /* its place among the step's nodes */
    int operand; /* which input of that node, or -1 */
    float alpha, beta;
} epilogue_op;

#endif

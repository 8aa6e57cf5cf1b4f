// A linear layer with 8-bit weights. The norm before it and the activation or residual after it are fused in.
//
// Each row of input is rounded to 16-bit integers with a scale of its own, so its result does not depend on the
// other rows. Eight bits would lose the small activations beside a model's few huge ones, and on AVX2 they
// would be no faster.

#include <math.h>
#include <stdlib.h>

#include "vectors.h"

// Inputs that share a scale. Their products sum to at most 64 * 127 * 32767, which 32 bits hold.
#define GROUP 64
// Outputs that are stored and computed together.
#define PANEL (2 * LANES)

// native/matrix.py packs it, and declares the same fields.
typedef struct {
    const int8_t *values;  // [panels, padded inputs / 2, PANEL, 2]
    const half *scales;    // [panels, groups, PANEL]
    const float *bias;     // [panels, PANEL], or null
    const float *gain;     // [inputs] of an RMS norm on the input, or null
    int64_t inputs, outputs;
    int64_t gated;  // Each panel holds LANES gates and then their LANES values, and gives silu(gate) * value.
    float epsilon;
} Matrix;

typedef int32_t __attribute__((may_alias)) pair;

// The tiles of a panel each fetch a share of the next panel, so that memory is read for as long as they compute.
typedef struct {
    const int8_t *next;
    int64_t step;
} Prefetch;

// Returns the scale, which is NaN for a row that has overflowed.
static float round_row(const Matrix *matrix, const float *x, int64_t padded, int16_t *whole) {
    float scaled[padded];
    for (int64_t i = 0; i < matrix->inputs; i++) scaled[i] = matrix->gain ? x[i] * matrix->gain[i] : x[i];
    for (int64_t i = matrix->inputs; i < padded; i++) scaled[i] = 0;
    floats tops = spread(1e-30f);
    for (int64_t i = 0; i < padded; i += LANES) tops = larger(tops, (floats)(*(ints *)(scaled + i) & INT32_MAX));
    float top = 0;
    for (int lane = 0; lane < LANES; lane++) top = tops[lane] > top ? tops[lane] : top;
    for (int64_t i = 0; i < padded; i += LANES) {
        ints steps = __builtin_convertvector(rounded(*(floats *)(scaled + i) * (INT16_MAX / top)), ints);
        *(shorts *)(whole + i) = __builtin_convertvector(steps, shorts);
    }
    float squares = sum_of_squares(x, matrix->inputs);
    float norm = matrix->gain ? sqrtf(squares / matrix->inputs + matrix->epsilon) : 1;
    return isfinite(squares) ? top / INT16_MAX / norm : NAN;
}

// One panel times `rows` rows. It is inlined for each count of rows, so that their sums stay in registers.
INLINE void multiply_tile(const int rows, const int8_t *values, const half *scales, const int16_t *x,
                          int64_t padded, Prefetch ahead, floats totals[][2]) {
    for (int row = 0; row < rows; row++) totals[row][0] = totals[row][1] = spread(0);
    for (int64_t start = 0; start < padded; start += GROUP, scales += PANEL) {
        ints sums[TILE_ROWS][2] = {0};
#pragma GCC unroll 2
        for (int64_t i = start; i < start + GROUP; i += 2, values += 2 * PANEL) {
            __builtin_prefetch(ahead.next += ahead.step, 0, 3);
            ints left = widen(values), right = widen(values + PANEL);
            for (int row = 0; row < rows; row++) {
                ints inputs = *(const pair *)(x + row * padded + i) + (ints){0};
                sums[row][0] = add_pairs(sums[row][0], left, inputs);
                sums[row][1] = add_pairs(sums[row][1], right, inputs);
            }
        }
        for (int side = 0; side < 2; side++) {
            floats scale = load_halves(scales + side * LANES);
            for (int row = 0; row < rows; row++) {
                floats sum = __builtin_convertvector(sums[row][side], floats);
                totals[row][side] = multiply_add(sum, scale, totals[row][side]);
            }
        }
    }
}

static void multiply_panel(const Matrix *matrix, int64_t panel, int64_t tile, int64_t tiles, int rows,
                           const int16_t *x, int64_t padded, floats totals[][2]) {
    const int8_t *values = matrix->values + panel * padded * PANEL;
    const half *scales = matrix->scales + panel * (padded / GROUP) * PANEL;
    Prefetch ahead = {values + padded * PANEL * (tiles + tile) / tiles, (2 * PANEL + tiles - 1) / tiles};
#define TILE(count) \
    if (count <= TILE_ROWS && rows == count) multiply_tile(count, values, scales, x, padded, ahead, totals)
    TILE(1); TILE(2); TILE(3); TILE(4); TILE(5); TILE(6); TILE(7); TILE(8);
}

// Writes one row's part of one panel. `residual` and `out` point at that row.
INLINE void write_row(const Matrix *matrix, int64_t panel, floats totals[2], float scale, const float *residual,
                      float *out) {
    for (int side = 0; side < 2; side++) {
        totals[side] *= scale;
        if (matrix->bias) totals[side] += *(const floats *)(matrix->bias + panel * PANEL + side * LANES);
    }
    if (matrix->gated) totals[0] = totals[0] / (1.0f + exponential(-totals[0])) * totals[1];
    int64_t width = matrix->gated ? LANES : PANEL, first = panel * width;
    int64_t count = least(width, matrix->outputs - first), i = 0;
    for (; i + LANES <= count; i += LANES) {
        if (residual) totals[i / LANES] += *(const floats *)(residual + first + i);
        *(floats *)(out + first + i) = totals[i / LANES];
    }
    for (; i < count; i++) {
        float found = totals[i / LANES][i % LANES];
        out[first + i] = residual ? residual[first + i] + found : found;
    }
}

// x is [rows, inputs]. out is [rows, outputs], and so is the residual, if there is one.
// Returns 0 if there is no memory for its work.
int linear(const Matrix *matrix, const float *x, int64_t rows, const float *residual, float *out) {
    int64_t padded = (matrix->inputs + GROUP - 1) / GROUP * GROUP;
    int64_t width = matrix->gated ? LANES : PANEL, panels = (matrix->outputs + width - 1) / width;
    int64_t tiles = (rows + TILE_ROWS - 1) / TILE_ROWS;
    float *row_scales = malloc(rows * (sizeof(float) + padded * sizeof(int16_t)));
    if (!row_scales) return 0;
    int16_t *whole = (int16_t *)(row_scales + rows);
#pragma omp parallel
    {
#pragma omp for schedule(static)
        for (int64_t row = 0; row < rows; row++)
            row_scales[row] = round_row(matrix, x + row * matrix->inputs, padded, whole + row * padded);
#pragma omp for schedule(guided) nowait
        for (int64_t panel = 0; panel < panels; panel++) {
            for (int64_t tile = 0; tile < tiles; tile++) {
                // Tiles of even size, because one of a single row would load the weights for little work.
                int64_t first = rows * tile / tiles, end = rows * (tile + 1) / tiles;
                floats totals[TILE_ROWS][2];
                multiply_panel(matrix, panel, tile, tiles, end - first, whole + first * padded, padded, totals);
                for (int64_t row = first; row < end; row++) {
                    int64_t offset = row * matrix->outputs;
                    write_row(matrix, panel, totals[row - first], row_scales[row],
                              residual ? residual + offset : NULL, out + offset);
                }
            }
        }
    }
    free(row_scales);
    return 1;
}

int panel_size(void) { return PANEL; }

const char *instructions(void) { return INSTRUCTIONS; }

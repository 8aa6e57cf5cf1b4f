// The few operations that each instruction set spells in its own way. All of them are exact or correctly
// rounded, so every version gives the same bits. The rest is written with the compiler's vector types.

#pragma once

#include <stdint.h>
#include <string.h>

#if defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#include <immintrin.h>
#define X86_VECTORS
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// TILE_ROWS is how many rows of input share one load of the weights: as many as the registers hold sums for.
#if defined(X86_VECTORS) && defined(__AVX512BW__)
#define INSTRUCTIONS "avx512"
#define LANES 16
#define TILE_ROWS 8
#elif defined(X86_VECTORS)
#define INSTRUCTIONS "avx2"
#define LANES 8
#define TILE_ROWS 6
#elif defined(__aarch64__)
#define INSTRUCTIONS "neon"
#define LANES 4
#define TILE_ROWS 8
#else
#define INSTRUCTIONS "portable"
#define LANES 4
#define TILE_ROWS 4
#endif

#define INLINE static inline __attribute__((always_inline))

// They may lie at any float's address, and over arrays of their elements.
typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int16_t shorts __attribute__((vector_size(2 * LANES), aligned(2), may_alias));

// widen(bytes) loads 2 * LANES signed bytes as a pair of 16-bit numbers in each lane.
// add_pairs(sum, a, b) adds to each lane of sum the two products of that lane's pairs in a and b.
// multiply_add(a, b, c) is a * b + c, rounded once.
#if LANES == 16

typedef uint16_t half;
INLINE half to_half(float x) { return _cvtss_sh(x, _MM_FROUND_TO_NEAREST_INT); }
INLINE floats load_halves(const half *from) { return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from)); }
INLINE floats multiply_add(floats a, floats b, floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE ints widen(const int8_t *from) { return (ints)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const void *)from)); }
INLINE ints add_pairs(ints sum, ints a, ints b) {
#ifdef __AVX512VNNI__
    return (ints)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
#else
    return sum + (ints)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#endif
}

#elif LANES == 8

typedef uint16_t half;
INLINE half to_half(float x) { return _cvtss_sh(x, _MM_FROUND_TO_NEAREST_INT); }
INLINE floats load_halves(const half *from) { return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from)); }
INLINE floats multiply_add(floats a, floats b, floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE ints widen(const int8_t *from) { return (ints)_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)from)); }
INLINE ints add_pairs(ints sum, ints a, ints b) { return sum + (ints)_mm256_madd_epi16((__m256i)a, (__m256i)b); }

#elif defined(__aarch64__)

typedef float16_t half;
INLINE half to_half(float x) { return (half)x; }
INLINE floats load_halves(const half *from) { return vcvt_f32_f16(vld1_f16(from)); }
INLINE floats multiply_add(floats a, floats b, floats c) { return vfmaq_f32(c, a, b); }
INLINE ints widen(const int8_t *from) { return (ints)vmovl_s8(vld1_s8(from)); }
INLINE ints add_pairs(ints sum, ints a, ints b) {
    int32x4_t low = vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
    return sum + vpaddq_s32(low, vmull_high_s16((int16x8_t)a, (int16x8_t)b));
}

#else

typedef _Float16 half;
INLINE half to_half(float x) { return (half)x; }
INLINE floats load_halves(const half *from) { return (floats){from[0], from[1], from[2], from[3]}; }
INLINE floats multiply_add(floats a, floats b, floats c) {
    for (int lane = 0; lane < LANES; lane++) c[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]);
    return c;
}
INLINE ints widen(const int8_t *from) {
    int8_t bytes __attribute__((vector_size(2 * LANES)));
    memcpy(&bytes, from, sizeof bytes);
    typedef int16_t pairs __attribute__((vector_size(4 * LANES)));
    return (ints)__builtin_convertvector(bytes, pairs);
}
INLINE ints add_pairs(ints sum, ints a, ints b) {
    return sum + ((a << 16) >> 16) * ((b << 16) >> 16) + (a >> 16) * (b >> 16);
}

#endif

INLINE floats spread(float x) { return x - (floats){0}; }

// A comparison gives all ones in the lanes where it holds.
INLINE floats choose(ints mask, floats yes, floats no) { return (floats)(((ints)yes & mask) | ((ints)no & ~mask)); }

INLINE floats larger(floats a, floats b) { return choose(a > b, a, b); }

// Adding 1.5 * 2^23 pushes a float's fraction out of its mantissa, which rounds it to the nearest whole number.
INLINE floats rounded(floats x) { return (x + 12582912.0f) - 12582912.0f; }

// e^x = 2^n * e^r with |r| <= ln(2) / 2, where six terms of the series leave an error of 1e-7.
// It is exactly 0 below -80, which is how attention hides a key.
INLINE floats exponential(floats x) {
    ints vanishes = x < -80.0f;
    x = choose(vanishes, spread(0), choose(x > 80.0f, spread(80), x));
    floats n = rounded(x * 1.44269504f);
    floats r = multiply_add(n, spread(-0.69314718f), x);
    floats series = spread(1);
    for (int term = 6; term > 0; term--) series = multiply_add(series, r * (1.0f / term), spread(1));
    floats power = (floats)((__builtin_convertvector(n, ints) + 127) << 23);
    return choose(vanishes, spread(0), series * power);
}

// It is summed in 16 strands whatever the width of a vector, so that all processors round alike.
INLINE float sum_of_squares(const float *x, int64_t size) {
    float strands[16] = {0}, sum = 0;
    int64_t i = 0;
    for (; i + 16 <= size; i += 16)
        for (int strand = 0; strand < 16; strand++) strands[strand] += x[i + strand] * x[i + strand];
    for (; i < size; i++) sum += x[i] * x[i];
    for (int strand = 0; strand < 16; strand++) sum += strands[strand];
    return sum;
}

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

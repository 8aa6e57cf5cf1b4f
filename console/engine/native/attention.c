// Attention over a float16 cache, with the rotation and the storing of new keys fused in.
//
// Each lane of a vector holds one query, and goes through the keys in their order. A key that it may not see
// adds exactly zero. So a token's result is the same to the last bit whether it comes alone, in a prompt, in a
// batch or in a tree of drafts. That matters because the next layer rounds it, which would magnify any difference.

#include <math.h>
#include <stdlib.h>

#include "vectors.h"

// Keys that are turned into floats at a time. Every capacity of the cache is a multiple of it.
#define KEYS 16
// Sums that are kept in registers at a time.
#define SUMS 8
// The most vectors of queries in a tile.
#define WIDEST 2
// Halves in a line of the processor's cache. A head's size is even, so a block of keys is whole lines.
#define LINE 32

// native/block.py declares the same fields, here and below.
typedef struct {
    const float *query_gain, *key_gain;  // [head_dim] of an RMS norm on each head, or null
    int64_t heads, kv_heads, head_dim;
    int64_t window;  // How many positions a token sees, its own included.
    int64_t rotates;
    float epsilon;
} Heads;

// New tokens of one sequence.
typedef struct {
    int64_t shelf_row, first_row, start, end;
    int64_t trunk;           // The tokens ahead of the tree.
    const int64_t *parents;  // For each node of the tree, its parent's index, or -1.
} Span;

// One layer of one shelf of the cache, and the spans that lie on it.
typedef struct {
    const Span *spans;
    int64_t span_count, capacity;
    const float *cos, *sin;  // [tokens, head_dim]. The sine's first half is negated.
} Shelf;

static void normalise_and_rotate(const Heads *shape, float *head, const float *gain, const float *cos,
                                 const float *sin) {
    int64_t size = shape->head_dim, middle = size / 2;
    if (gain) {
        float factor = 1 / sqrtf(sum_of_squares(head, size) / size + shape->epsilon);
        for (int64_t i = 0; i < size; i++) head[i] = head[i] * factor * gain[i];
    }
    if (!shape->rotates) return;
    for (int64_t i = 0; i < middle; i++) {
        float low = head[i], high = head[middle + i];
        head[i] = low * cos[i] + high * sin[i];
        head[middle + i] = high * cos[middle + i] + low * sin[middle + i];
    }
}

// For one key head: rotates the span's queries where they lie, and stores its keys and values.
static void prepare(const Heads *shape, const Shelf *shelf, const Span *span, int64_t kv_head, float *qkv,
                    half *keys, half *values) {
    int64_t size = shape->head_dim, shared = shape->heads / shape->kv_heads;
    for (int64_t place = span->start, row = span->first_row; place < span->end; place++, row++) {
        const float *cos = shelf->cos + row * size, *sin = shelf->sin + row * size;
        float *token = qkv + row * (shape->heads + 2 * shape->kv_heads) * size;
        float *key = token + (shape->heads + kv_head) * size, *value = key + shape->kv_heads * size;
        for (int64_t head = kv_head * shared; head < (kv_head + 1) * shared; head++)
            normalise_and_rotate(shape, token + head * size, shape->query_gain, cos, sin);
        normalise_and_rotate(shape, key, shape->key_gain, cos, sin);
        for (int64_t i = 0; i < size; i++) {
            keys[place * size + i] = to_half(key[i]);
            values[place * size + i] = to_half(value[i]);
        }
    }
}

INLINE void load_keys(const half *from, int64_t size, float *to) {
    for (int64_t line = 0; line < KEYS * size; line += LINE) {
        __builtin_prefetch(from + KEYS * size + line);
        for (int i = 0; i < LINE; i += LANES) *(floats *)(to + line + i) = load_halves(from + line + i);
    }
}

// sums is [SUMS / width, width]. The vectors are volatile, or GCC would load them again for each product.
INLINE void add_outer_product(const int width, const float *numbers, int64_t stride,
                              const volatile floats *vectors, floats *sums) {
    floats held[WIDEST];
    for (int vector = 0; vector < width; vector++) held[vector] = vectors[vector];
    for (int k = 0; k < SUMS; k++)
        sums[k] = multiply_add(spread(numbers[k / width * stride]), held[k % width], sums[k]);
}

// A tile is `width` vectors of queries, which share each load of a key. queries is [head_dim, width], and scores
// is [places, width]. It fills whole blocks, so it may go past `end`.
INLINE void score(const int width, const floats *queries, const half *keys, int64_t size, int64_t first,
                  int64_t end, floats *scores) {
    float block[KEYS * size];
    for (int64_t start = first; start < end; start += KEYS) {
        load_keys(keys + start * size, size, block);
        for (int key = 0; key < KEYS; key += SUMS / width) {
            floats sums[SUMS] = {0};
            for (int64_t i = 0; i < size; i++)
                add_outer_product(width, block + key * size + i, size, queries + i * width, sums);
            for (int k = 0; k < SUMS; k++) scores[(start + key) * width + k] = sums[k];
        }
    }
}

// Turns one vector's scores into weights, and returns their sum. Going back from its own place, each query sees
// the chain of its ancestors as far as the window reaches.
INLINE floats weigh(const int width, floats *scores, ints places, const Span *span, int32_t window, int64_t first,
                    int64_t end) {
    floats top = spread(-INFINITY), sum = spread(0);
    ints wanted = places, seen = {0};
    for (int32_t place = end - 1; place >= first; place--) {
        ints sees = (wanted == place) & (seen < window);
        int32_t parent = place < span->trunk ? place - 1 : span->trunk + span->parents[place - span->trunk];
        wanted += sees & (parent - place);
        seen += sees & 1;
        scores[place * width] = choose(sees, scores[place * width], spread(-INFINITY));
        top = larger(top, scores[place * width]);
    }
    for (int64_t place = first; place < end; place++)
        sum += scores[place * width] = exponential(scores[place * width] - top);
    return sum;
}

// mixed is [head_dim + SUMS, width]. The spare rows take the overrun of a head size that SUMS does not divide.
INLINE void mix(const int width, const floats *weights, const half *values, int64_t size, int64_t first,
                int64_t end, floats *mixed) {
    float block[KEYS * size + SUMS];
    memset(block + KEYS * size, 0, SUMS * sizeof(float));
    memset(mixed, 0, (size + SUMS) * width * sizeof(floats));
    for (int64_t start = first; start < end; start += KEYS) {
        load_keys(values + start * size, size, block);
        for (int64_t i = 0; i < size; i += SUMS / width) {
            floats sums[SUMS];
            for (int k = 0; k < SUMS; k++) sums[k] = mixed[i * width + k];
            for (int64_t key = 0; key < least(KEYS, end - start); key++)
                add_outer_product(width, block + key * size + i, 1, weights + (start + key) * width, sums);
            for (int k = 0; k < SUMS; k++) mixed[i * width + k] = sums[k];
        }
    }
}

// Serves a tile of the span's queries for one key head, from the one numbered `query`. They are numbered by token,
// and then by head among those that share the key head.
INLINE void attend_tile(const int width, const Heads *shape, const Span *span, int64_t kv_head, int64_t query,
                        const float *qkv, const half *keys, const half *values, floats *scores, float *out) {
    int64_t size = shape->head_dim, shared = shape->heads / shape->kv_heads, lanes = width * LANES;
    int64_t used = least(lanes, (span->end - span->start) * shared - query), targets[WIDEST * LANES];
    floats queries[size * width], mixed[(size + SUMS) * width];
    int32_t places[WIDEST * LANES];
    for (int lane = 0; lane < lanes; lane++) {
        int64_t own = query + least(lane, used - 1);  // Spare lanes repeat the last query.
        int64_t row = span->first_row + own / shared, head = kv_head * shared + own % shared;
        const float *source = qkv + (row * (shape->heads + 2 * shape->kv_heads) + head) * size;
        for (int64_t i = 0; i < size; i++) ((float *)queries)[i * lanes + lane] = source[i];
        places[lane] = span->start + own / shared;
        targets[lane] = (row * shape->heads + head) * size;
    }
    for (int64_t i = 0; i < size * width; i++) queries[i] *= 1 / sqrtf(size);
    int64_t earliest = least(places[0], span->trunk) - shape->window + 1;
    int64_t first = earliest > 0 ? earliest / KEYS * KEYS : 0, end = places[lanes - 1] + 1;
    score(width, queries, keys, size, first, end, scores);
    floats sums[WIDEST];
    for (int vector = 0; vector < width; vector++)
        sums[vector] = weigh(width, scores + vector, ((ints *)places)[vector], span, shape->window, first, end);
    mix(width, scores, values, size, first, end, mixed);
    for (int64_t i = 0; i < size * width; i++) mixed[i] /= sums[i % width];
    for (int lane = 0; lane < used; lane++)
        for (int64_t i = 0; i < size; i++) out[targets[lane] + i] = ((float *)mixed)[i * lanes + lane];
}

// cache is [rows, 2 * kv_heads, capacity, head_dim]. qkv is [tokens, heads + 2 * kv_heads, head_dim], and is
// overwritten. out is [tokens, heads * head_dim]. Returns 0 if there is no memory for its work.
int attend(const Heads *shape, const Shelf *shelf, half *cache, float *qkv, float *out) {
    int64_t kv_heads = shape->kv_heads, head_size = shelf->capacity * shape->head_dim;
    int had_memory = 1;
#pragma omp parallel reduction(&& : had_memory)
    {
#pragma omp for collapse(2) schedule(static)
        for (int64_t kv_head = 0; kv_head < kv_heads; kv_head++) {
            for (int64_t number = 0; number < shelf->span_count; number++) {
                const Span *span = shelf->spans + number;
                half *keys = cache + (span->shelf_row * 2 * kv_heads + kv_head) * head_size;
                prepare(shape, shelf, span, kv_head, qkv, keys, keys + kv_heads * head_size);
            }
        }
        floats *scores = aligned_alloc(sizeof(floats), shelf->capacity * WIDEST * sizeof(floats));
        had_memory = scores != NULL;
        for (const Span *span = shelf->spans; span < shelf->spans + shelf->span_count; span++) {
            int64_t queries = (span->end - span->start) * (shape->heads / kv_heads);
#pragma omp for collapse(2) schedule(dynamic) nowait
            for (int64_t kv_head = 0; kv_head < kv_heads; kv_head++) {
                for (int64_t query = 0; query < queries; query += WIDEST * LANES) {
                    const half *keys = cache + (span->shelf_row * 2 * kv_heads + kv_head) * head_size;
                    const half *values = keys + kv_heads * head_size;
                    if (!scores) continue;
                    if (queries - query > LANES)
                        attend_tile(WIDEST, shape, span, kv_head, query, qkv, keys, values, scores, out);
                    else
                        attend_tile(1, shape, span, kv_head, query, qkv, keys, values, scores, out);
                }
            }
        }
        free(scores);
    }
    return had_memory;
}

// One decoding step of a Llama-like model, in float32, on weights in bf16 or float32.
//
// With so few tokens, torch spends more time on calling operations, and on widening weights in a
// pass of their own, than on arithmetic. Here activations are [groups, features, GROUP], so that
// each lane of a vector is one sequence, and no sequence's result depends on its batch.
// fused.py fills these structures, in this order.

#include <math.h>
#include <stdint.h>
#include <string.h>

#ifndef LANES
#ifdef __AVX512F__
#define LANES 16
#else
#define LANES 8
#endif
#endif
enum { GROUP = 16, PARTS = GROUP / LANES, ROWS = PARTS == 1 ? 8 : 6 };  // sums fit the registers
typedef float vector __attribute__((vector_size(4 * LANES), aligned(4)));

typedef struct { void *data; long rows, columns, is_bf16; } Tensor;  // absent if `data` is null
typedef struct { Tensor weight, bias, down, up; } Linear;            // the last two are its LoRA
typedef struct {
  Linear query, key, value, output, gate, up, down;
  Tensor first_norm, second_norm, query_norm, key_norm;
  Tensor prompts, own;  // [prompts or slots, key heads, keys or values, `rows` tokens, width]
} Layer;
typedef struct {
  Tensor hidden, logits, cos, sin, places, windows, last_norm;
  Linear head;
  Tensor normed, query, key, value, gate, up, low_rank;  // scratch
} Step;
typedef struct { long slot, prompt, prompt_length; } Place;

// Within float32's rounding between -60 and 60. libm's would keep loops from being vectorised.
static inline float exponential(float x) {
  x = x < -60 ? -60 : x > 60 ? 60 : x;
  union { float value; uint32_t bits; } power = {x * 1.44269504f + 12582912};  // which rounds
  const float n = power.value - 12582912, r = x - n * 0.693359375f + n * 2.12194440e-4f;
  power.bits = (power.bits + 127) << 23;
  float series = 1.f / 5040;
  series = (((series * r + 1.f / 720) * r + 1.f / 120) * r + 1.f / 24) * r + 1.f / 6;
  return (((series * r + 0.5f) * r + 1) * r + 1) * power.value;
}

// out = weight @ x + bias, on top of what `out` holds if `adds`. A thread's rows depend on the
// height alone, and it does not wait for the others. bf16 rows are widened into the nearest cache.
static void multiply(Tensor weight, const float *bias, const float *x, float *out, long groups,
                     int adds) {
  const long height = weight.rows, width = weight.columns;
  float wide[weight.is_bf16 ? ROWS * width : 1];
#pragma omp for schedule(static) nowait
  for (long top = 0; top < height; top += ROWS) {
    const long rows = height - top < ROWS ? height - top : ROWS;
    const uint16_t *stored = (const uint16_t *)weight.data + top * width;
    const float *block = weight.is_bf16 ? wide : (const float *)weight.data + top * width, *w[ROWS];
    for (long i = 0; i < rows * width * weight.is_bf16; i++) {
      const uint32_t bits = (uint32_t)stored[i] << 16;
      memcpy(wide + i, &bits, sizeof bits);
    }
    for (int row = 0; row < ROWS; row++) w[row] = block + (row < rows ? row : 0) * width;
    const char *next = weight.is_bf16 ? (const char *)(stored + ROWS * width) : (const char *)block;

    for (long group = 0; group < groups; group++) {
      const vector *in = (const vector *)(x + group * width * GROUP);
      vector sums[ROWS][PARTS] = {0}, *target = (vector *)(out + (group * height + top) * GROUP);
      for (long k = 0; k < width; k++) {
        __builtin_prefetch(next + 2 * ROWS * k);
        for (int row = 0; row < ROWS; row++)
          for (int part = 0; part < PARTS; part++) sums[row][part] += w[row][k] * in[PARTS * k + part];
      }
#pragma GCC unroll 8
      for (int row = 0; row < ROWS; row++)
        for (int part = 0; part < PARTS && row < rows; part++, target++)
          *target = (adds ? *target + sums[row][part] : sums[row][part]) + (bias ? bias[top + row] : 0);
    }
  }
}

static void linear(const Linear *layer, Tensor x, Tensor out, int adds, const Step *step) {
  const long groups = step->normed.rows;
  if (layer->down.data) multiply(layer->down, 0, x.data, step->low_rank.data, groups, 0);
  multiply(layer->weight, layer->bias.data, x.data, out.data, groups, adds);
  if (layer->down.data) {
#pragma omp barrier
    multiply(layer->up, 0, step->low_rank.data, out.data, groups, 1);
  }
#pragma omp barrier
}

static void normalise(Tensor scales, float epsilon, const Step *step) {
  const long width = scales.columns;
#pragma omp for
  for (long group = 0; group < step->normed.rows; group++) {
    const vector *x = (const vector *)step->hidden.data + group * width * PARTS;
    vector *out = (vector *)step->normed.data + group * width * PARTS;
    for (int part = 0; part < PARTS; part++) {
      vector factor = {0};
      for (long k = 0; k < width; k++) factor += x[k * PARTS + part] * x[k * PARTS + part];
      for (int i = 0; i < LANES; i++) factor[i] = 1 / sqrtf(factor[i] / width + epsilon);
      for (long k = 0; k < width; k++)
        out[k * PARTS + part] = x[k * PARTS + part] * factor * ((const float *)scales.data)[k];
    }
  }
}

// Copy one head of one sequence out of its lane, with Qwen3's norm, and turn it to its position.
static void rotated(float *head, const float *lane, const float *scales, float epsilon,
                    const float *cos, const float *sin, long width) {
  float x[width], squares = 0;
  for (long i = 0; i < width; i++) x[i] = lane[i * GROUP];
  for (long i = 0; scales && i < width; i++) squares += x[i] * x[i];
  const float factor = 1 / sqrtf(squares / width + epsilon);
  for (long i = 0; scales && i < width; i++) x[i] *= factor * scales[i];
  for (long i = 0, j = width / 2; j < width; i++, j++) {
    head[i] = x[i] * cos[i] - x[j] * sin[i];
    head[j] = x[j] * cos[j] + x[i] * sin[j];
  }
}

typedef struct { const float *keys, *values; long count; } Span;

// Replace a query by what it reads from a prompt and a completion.
static inline __attribute__((always_inline)) void read_spans(float *query, const Span spans[2],
                                                             long width) {
  const long count = spans[0].count + spans[1].count, whole = width / LANES;
  float scores[count], *score = scores, top = -INFINITY, total = 0;
  for (const Span *span = spans; span < spans + 2; span++)
    for (const float *key = span->keys; key < span->keys + span->count * width; key += width) {
      vector sums = {0};
      for (long i = 0; i < whole; i++) sums += ((vector *)query)[i] * ((const vector *)key)[i];
      union { vector all; float four __attribute__((vector_size(16))), fours[LANES / 4][4]; } lanes = {sums};
      for (int i = 1; i < LANES / 4; i++) lanes.four += *(typeof(lanes.four) *)lanes.fours[i];
      float sum = (lanes.four[0] + lanes.four[2]) + (lanes.four[1] + lanes.four[3]);
      for (long i = whole * LANES; i < width; i++) sum += query[i] * key[i];
      top = sum > top ? sum : top;
      *score++ = sum;
    }
  const float scale = 1 / sqrtf(width);
  for (long t = 0; t < count; t++) scores[t] = exponential((scores[t] - top) * scale);
  float read[width];
  memset(read, 0, sizeof read);
  score = scores;
  for (const Span *span = spans; span < spans + 2; span++)
    for (const float *value = span->values; value < span->values + span->count * width; value += width) {
      for (long i = 0; i < whole; i++) ((vector *)read)[i] += *score * ((const vector *)value)[i];
      for (long i = whole * LANES; i < width; i++) read[i] += *score * value[i];
      total += *score++;
    }
  for (long i = 0; i < width; i++) query[i] = read[i] / total;
}

// Store each sequence's key and value, and replace its queries by what they read.
static void attend(const Layer *layer, long window, long written, float epsilon, const Step *step) {
  const long width = step->cos.columns, key_heads = layer->key.weight.rows / width;
  const long sharing = layer->query.weight.rows / layer->key.weight.rows;
  const long prompt_size = layer->prompts.rows * width, own_size = layer->own.rows * width;
#pragma omp for collapse(2) schedule(static)
  for (long head = 0; head < key_heads; head++)
    for (long row = 0; row < step->places.rows; row++) {
      const Place place = ((const Place *)step->places.data)[row];
      const float *cos = (float *)step->cos.data + row * width, *sin = (float *)step->sin.data + row * width;
      const float *prompt = (float *)layer->prompts.data + (place.prompt * key_heads + head) * 2 * prompt_size;
      float *own = (float *)layer->own.data + (place.slot * key_heads + head) * 2 * own_size;
      const long first = (row / GROUP * key_heads + head) * width * GROUP, lane = row % GROUP;
      const float *key = (float *)step->key.data + first + lane, *value = (float *)step->value.data + first + lane;
      rotated(own + (written - 1) * width, key, layer->key_norm.data, epsilon, cos, sin, width);
      for (long i = 0; i < width; i++) own[own_size + (written - 1) * width + i] = value[i * GROUP];

      const long length = place.prompt_length + written;
      const long hidden = window && length > window ? length - window : 0;
      const long of_prompt = hidden < place.prompt_length ? hidden : place.prompt_length;
      prompt += of_prompt * width, own += (hidden - of_prompt) * width;
      const Span spans[2] = {{prompt, prompt + prompt_size, place.prompt_length - of_prompt},
                             {own, own + own_size, written - (hidden - of_prompt)}};
      for (long sharer = 0; sharer < sharing; sharer++) {
        const long start = first * sharing + sharer * width * GROUP + lane;
        float query[width];
        rotated(query, (float *)step->query.data + start, layer->query_norm.data, epsilon, cos, sin, width);
        if (width == 64) read_spans(query, spans, 64);  // a known width keeps a head in registers
        else if (width == 32) read_spans(query, spans, 32);
        else if (width == 16) read_spans(query, spans, 16);
        else read_spans(query, spans, width);
        for (long i = 0; i < width; i++) ((float *)step->query.data)[start + i * GROUP] = query[i];
      }
    }
}

void decode(const Step *step, const Layer *layers, long written, float epsilon, int threads) {
#pragma omp parallel num_threads(threads)
  {
    for (long number = 0; number < step->windows.columns; number++) {
      const Layer *layer = layers + number;
      normalise(layer->first_norm, epsilon, step);
      linear(&layer->query, step->normed, step->query, 0, step);
      linear(&layer->key, step->normed, step->key, 0, step);
      linear(&layer->value, step->normed, step->value, 0, step);
      attend(layer, ((const long *)step->windows.data)[number], written, epsilon, step);
      linear(&layer->output, step->query, step->hidden, 1, step);
      normalise(layer->second_norm, epsilon, step);
      linear(&layer->gate, step->normed, step->gate, 0, step);
      linear(&layer->up, step->normed, step->up, 0, step);
      float *restrict gate = step->gate.data, *restrict up = step->up.data;
#pragma omp for simd
      for (long i = 0; i < step->normed.rows * layer->up.weight.rows * GROUP; i++)
        up[i] *= gate[i] / (1 + exponential(-gate[i]));
      linear(&layer->down, step->up, step->hidden, 1, step);
    }
    normalise(step->last_norm, epsilon, step);
    linear(&step->head, step->normed, step->gate, 0, step);
    const long size = step->logits.columns;
#pragma omp for collapse(2)
    for (long top = 0; top < size; top += 256)
      for (long row = 0; row < step->logits.rows; row++)
        for (long i = top; i < size && i < top + 256; i++)
          ((float *)step->logits.data)[row * size + i] =
              ((float *)step->gate.data)[(row / GROUP * size + i) * GROUP + row % GROUP];
  }
}

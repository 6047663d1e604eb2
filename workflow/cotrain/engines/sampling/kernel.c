// The few float32 sequences of a decoding step, times bf16 weights.
//
// torch would widen the weights in one pass and multiply in a second, and both wait for memory.
// Here a few rows at a time are widened into the first-level cache, while the next are fetched.

#include <stdint.h>
#include <string.h>

enum { ROWS = 6, LANES = 8, GROUP = 2 * LANES };  // twelve sums fill AVX2's registers
typedef float vector __attribute__((vector_size(4 * LANES), aligned(4)));

// output [batch, height] = x [batch, width] @ weight [height, width].T
// Rows of the output lie `stride` apart. `scratch` is as large as x, with a batch that GROUP divides.
void multiply(const float *x, const uint16_t *weight, float *output, float *scratch, long batch,
              long height, long width, long stride, int threads) {
  for (long first = 0; first < batch; first += GROUP)
    for (long k = 0; k < width; k++)
      for (long i = 0; i < GROUP; i++)
        scratch[first * width + k * GROUP + i] = first + i < batch ? x[(first + i) * width + k] : 0;

#pragma omp parallel for schedule(static) num_threads(threads)
  for (long top = 0; top < height; top += ROWS) {
    const long rows = height - top < ROWS ? height - top : ROWS;
    const uint16_t *stored = weight + top * width;
    float wide[ROWS * width];
    for (long i = 0; i < rows * width; i++) {
      const uint32_t bits = (uint32_t)stored[i] << 16;
      memcpy(wide + i, &bits, sizeof bits);
    }
    memset(wide + rows * width, 0, (ROWS - rows) * width * sizeof *wide);

    for (long first = 0; first < batch; first += GROUP) {
      const vector *group = (const vector *)(scratch + first * width);
      vector sums[ROWS][2] = {0};
      for (long k = 0; k < width; k++) {
        __builtin_prefetch(stored + ROWS * (width + k));
        for (int row = 0; row < ROWS; row++) {
          sums[row][0] += wide[row * width + k] * group[2 * k];
          sums[row][1] += wide[row * width + k] * group[2 * k + 1];
        }
      }
      float tile[ROWS][GROUP];  // a copy, since indexing the sums would take them out of registers
      for (int row = 0; row < ROWS; row++) {
        ((vector *)tile[row])[0] = sums[row][0];
        ((vector *)tile[row])[1] = sums[row][1];
      }
      for (long i = 0; i < GROUP && first + i < batch; i++)
        for (long row = 0; row < rows; row++) output[(first + i) * stride + top + row] = tile[row][i];
    }
  }
}

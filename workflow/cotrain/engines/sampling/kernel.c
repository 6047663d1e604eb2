// bf16 weights times the few float32 columns of a decoding step.
//
// torch would widen the weights in one pass and multiply in a second, and both wait for memory.
// Here a few rows at a time are widened into the first-level cache, while the next are fetched.

#include <stdint.h>
#include <string.h>

enum { ROWS = 6, LANES = 8, COLUMNS = 2 * LANES };  // twelve sums fill AVX2's registers
typedef float vector __attribute__((vector_size(4 * LANES), aligned(4)));

// output [height, batch] = weight [height, width] @ x [width, batch]; COLUMNS divides batch.
void multiply(const uint16_t *weight, const float *x, float *output, long height, long width,
              long batch, int threads) {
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

    for (long left = 0; left < batch; left += COLUMNS) {
      vector sums[ROWS][2] = {0};
      for (long k = 0; k < width; k++) {
        const vector *columns = (const vector *)(x + k * batch + left);
        __builtin_prefetch(stored + ROWS * (width + k));
        for (int row = 0; row < ROWS; row++) {
          sums[row][0] += wide[row * width + k] * columns[0];
          sums[row][1] += wide[row * width + k] * columns[1];
        }
      }
      for (int row = 0; row < ROWS; row++) {
        vector *target = (vector *)(output + (top + row) * batch + left);
        if (row < rows) target[0] = sums[row][0], target[1] = sums[row][1];
      }
    }
  }
}

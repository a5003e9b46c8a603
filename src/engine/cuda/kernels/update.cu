// The fused update: noise, momentum, weight decay, certificates, the proximal step and their sums, in one pass.

#include <curand_kernel.h>

#include "common.cuh"

// The columns of a step's record, as in update.rs. Two for each certificate follow.
enum Column : unsigned { LOSS, NORMS, LARGEST_NORM, GRADIENT, DRIFT, WEIGHTS, CERTIFICATES };

// One call of the generator gives this many normals, so a thread has this many weights.
constexpr unsigned LANES = 4;

struct Update {
    float *weights;
    // Null without momentum.
    float *velocity;
    float *drift_sums;
    const float *gradient;
    // Each weight's scale. Its sign is negative for a bias, which the proximal step spares.
    const float *signed_scales;
    const float *shares;
    // Philox's key, and where in its sequences thread 0 reads. Both are drawn afresh for each step.
    unsigned long long key, sequence;
    unsigned len, certificates;
    float gradient_scale, step_size, noise_std, momentum, steering, weight_decay, l1;
};

// `partials` has a row of every block's sums for each column.
__device__ inline void store_partial(double *partials, unsigned column, float value) {
    double total = block_sum(value);
    if (threadIdx.x == 0) partials[size_t(column) * gridDim.x + blockIdx.x] = total;
}

KERNEL update(Update step, double *partials) {
    unsigned first = blockIdx.x * LANES * THREADS + threadIdx.x;
    float4 drawn = {};
    if (step.noise_std != 0) {
        curandStatePhilox4_32_10_t generator;
        curand_init(step.key, step.sequence + first, 0, &generator);
        drawn = curand_normal4(&generator);
    }
    float noise[LANES] = {drawn.x, drawn.y, drawn.z, drawn.w}, drifts[LANES] = {};
    float gradient_squared = 0, drift_squared = 0, weights_squared = 0;
#pragma unroll
    for (unsigned lane = 0; lane < LANES; lane++) {
        unsigned index = first + lane * THREADS;
        if (index >= step.len) break;
        float signed_scale = step.signed_scales[index], scale = fabsf(signed_scale), weight = step.weights[index];
        float gradient = step.gradient[index] * step.gradient_scale;
        float drift = scale * scale * gradient + (step.velocity ? step.momentum * step.velocity[index] : 0);
        if (step.steering > 0) drift -= scale * step.steering * step.drift_sums[size_t(step.certificates - 1) * step.len + index];
        float velocity = drift + step.weight_decay * weight;
        weight = weight - step.step_size * velocity + scale * step.noise_std * noise[lane];
        float threshold = signed_scale > 0 ? step.step_size * step.l1 : 0;
        weight -= fminf(fmaxf(weight, -threshold), threshold);
        step.weights[index] = weight;
        if (step.velocity) step.velocity[index] = velocity;
        drifts[lane] = drift / scale;
        gradient_squared += gradient * gradient;
        drift_squared += drifts[lane] * drifts[lane];
        weights_squared += weight * weight;
    }
    store_partial(partials, GRADIENT, gradient_squared);
    store_partial(partials, DRIFT, drift_squared);
    store_partial(partials, WEIGHTS, weights_squared);

    for (unsigned certificate = 0; certificate < step.certificates; certificate++) {
        float *drift_sums = step.drift_sums + size_t(certificate) * step.len, squared = 0, along_noise = 0;
#pragma unroll
        for (unsigned lane = 0; lane < LANES; lane++) {
            unsigned index = first + lane * THREADS;
            if (index >= step.len) break;
            float drift_sum = drift_sums[index] += step.shares[certificate] * drifts[lane];
            squared += drift_sum * drift_sum;
            along_noise += drift_sum * noise[lane];
        }
        store_partial(partials, CERTIFICATES + 2 * certificate, squared);
        store_partial(partials, CERTIFICATES + 2 * certificate + 1, along_noise);
    }
}

// A block for each column finishes the step's record.
KERNEL record(double *record, const double *partials, unsigned blocks, const float *losses, const float *squared_norms,
              unsigned examples) {
    unsigned column = blockIdx.x;
    auto combine = [=](double one, double other) { return column == LARGEST_NORM ? fmax(one, other) : one + other; };
    const float *of_examples = column == LOSS ? losses : squared_norms;
    double total = 0;
    if (column >= GRADIENT) {
        partials += size_t(column) * blocks;
        for (unsigned block = threadIdx.x; block < blocks; block += THREADS) total += partials[block];
    } else {
        for (unsigned index = threadIdx.x; index < examples; index += THREADS)
            total = combine(total, of_examples[index]);
    }
    total = block_reduce(total, combine);
    if (threadIdx.x == 0) record[column] = total;
}

// Projects the weights onto a ball, given the step's record.
KERNEL project(float *weights, unsigned len, const double *record, float radius) {
    float factor = radius / sqrt(record[WEIGHTS]);
    if (factor < 1) FOR_ENTRIES(index, len) weights[index] *= factor;
}

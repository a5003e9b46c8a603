// What is done once for each example: fetching it, its loss, and the norm of its gradient.

#include "common.cuh"

// Copies examples out of `data`, turning channel, pixel into pixel, channel. Without `rows` it takes the first ones.
KERNEL gather(float *batch, const float *data, const unsigned *rows, unsigned channels, unsigned pixels) {
    unsigned len = channels * pixels;
    const float *example = data + size_t(rows ? rows[blockIdx.x] : blockIdx.x) * len;
    FOR_ENTRIES(index, len) batch[example_start(len) + index] = example[index % channels * pixels + index / channels];
}

enum LossKind : unsigned { CROSS_ENTROPY, LOGISTIC, SIGMOID, HINGE, SMOOTH_HINGE, HUBER };

struct Loss {
    LossKind kind;
    // The width of the smooth hinge, or Huber's threshold, which is infinite for the squared loss.
    // For the cross-entropy it is the power that bounds it, or 0.
    float knee;
    unsigned outputs;
    unsigned regression;
    // What an output is compared with when it stands for another class than the example's.
    float other_class;
};

__device__ float huber(float residual, float threshold, float &slope) {
    slope = fminf(fmaxf(residual, -threshold), threshold);
    return slope * (residual - slope / 2);
}

__device__ float loss_of_output(Loss loss, float output, float coded, float &slope) {
    float margin = coded * output, tail = expf(-fabsf(margin)), shortfall = margin >= 1 ? 0 : 1 - margin;
    switch (loss.kind) {
    case LOGISTIC:
        slope = -coded / (1 + expf(margin));
        return log1pf(tail) - fminf(margin, 0);
    case SIGMOID:
        slope = -coded * tail / ((1 + tail) * (1 + tail));
        return 1 / (1 + expf(margin));
    case HINGE:
        slope = shortfall > 0 ? -coded : 0;
        return shortfall;
    case SMOOTH_HINGE: {
        float value = huber(shortfall, loss.knee, slope) / loss.knee;
        slope *= -coded / loss.knee;
        return value;
    }
    default:
        return huber(output - coded, loss.knee, slope);
    }
}

__device__ float cross_entropy(const float *outputs, unsigned count, unsigned label, float *slopes) {
    float top = outputs[0], total = 0;
    for (unsigned index = 1; index < count; index++) top = fmaxf(top, outputs[index]);
    for (unsigned index = 0; index < count; index++) total += expf(outputs[index] - top);
    for (unsigned index = 0; index < count; index++)
        slopes[index] = expf(outputs[index] - top) / total - (index == label);
    return logf(total) + (top - outputs[label]);
}

// A thread for each example writes its loss and the loss's slopes, and clears its squared norm.
KERNEL differentiate_loss(Loss loss, unsigned examples, const float *outputs, const float *targets,
                          const unsigned *rows, float *losses, float *slopes, float *squared_norms) {
    size_t example = blockIdx.x * THREADS + threadIdx.x;
    if (example >= examples) return;
    float target = targets[rows[example]], total = 0;
    outputs += example * loss.outputs;
    slopes += example * loss.outputs;
    if (loss.kind == CROSS_ENTROPY) {
        total = cross_entropy(outputs, loss.outputs, unsigned(target), slopes);
        if (loss.knee > 0) {
            for (unsigned index = 0; index < loss.outputs; index++) slopes[index] *= expf(-loss.knee * total);
            total = -expm1f(-loss.knee * total) / loss.knee;
        }
    } else {
        for (unsigned index = 0; index < loss.outputs; index++) {
            bool named = unsigned(target) == (loss.outputs == 1 ? 1 : index);
            float coded = loss.regression ? target : named ? 1 : loss.other_class;
            total += loss_of_output(loss, outputs[index], coded, slopes[index]);
        }
    }
    losses[example] = total;
    squared_norms[example] = 0;
}

__device__ double squared_norm(const float *rows, unsigned len) {
    const float *row = rows + example_start(len);
    double total = 0;
    for (unsigned index = threadIdx.x; index < len; index += THREADS) total += double(row[index]) * row[index];
    return block_sum(total);
}

// A block for each example adds the squared norm of its row of `left`, or of that row's outer product with `right`'s.
KERNEL add_squared_norms(float *squared_norms, const float *left, unsigned left_len, const float *right,
                         unsigned right_len) {
    double squared = squared_norm(left, left_len);
    if (right) squared *= squared_norm(right, right_len);
    if (threadIdx.x == 0) squared_norms[blockIdx.x] += float(squared);
}

// A thread for each example shrinks its slopes, so that the gradient they lead to has a norm of at most `limit`.
KERNEL clip(unsigned examples, float *slopes, unsigned outputs, float *squared_norms, float limit) {
    size_t example = blockIdx.x * THREADS + threadIdx.x;
    if (example >= examples) return;
    float norm = sqrtf(squared_norms[example]);
    if (norm <= limit) return;
    for (unsigned index = 0; index < outputs; index++) slopes[example * outputs + index] *= limit / norm;
    squared_norms[example] = limit * limit;
}

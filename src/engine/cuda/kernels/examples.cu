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
    // The share of a label that the cross-entropy spreads over all classes.
    float smoothing;
};

// Under mixup, each of a batch's `count` examples has `share` of the one `offset` places further round.
struct Mixing {
    unsigned count, offset;
    float share;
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

// Adds `share` of the loss's slopes to `slopes`, and returns the loss.
__device__ float cross_entropy(Loss loss, const float *outputs, unsigned label, float share, float *slopes) {
    float top = outputs[0], total = 0, spread = loss.smoothing / loss.outputs;
    for (unsigned index = 1; index < loss.outputs; index++) top = fmaxf(top, outputs[index]);
    for (unsigned index = 0; index < loss.outputs; index++) total += expf(outputs[index] - top);
    float value = logf(total) + (1 - loss.smoothing) * (top - outputs[label]);
    for (unsigned index = 0; spread > 0 && index < loss.outputs; index++) value += spread * (top - outputs[index]);
    if (loss.knee > 0) {
        share *= expf(-loss.knee * value);
        value = -expm1f(-loss.knee * value) / loss.knee;
    }
    for (unsigned index = 0; index < loss.outputs; index++) {
        float wanted = spread + (1 - loss.smoothing) * (index == label);
        slopes[index] += share * (expf(outputs[index] - top) / total - wanted);
    }
    return value;
}

// The same for any loss.
__device__ float loss_against(Loss loss, const float *outputs, float target, float share, float *slopes) {
    if (loss.kind == CROSS_ENTROPY) return cross_entropy(loss, outputs, unsigned(target), share, slopes);
    float total = 0, slope;
    for (unsigned index = 0; index < loss.outputs; index++) {
        bool named = unsigned(target) == (loss.outputs == 1 ? 1 : index);
        float coded = loss.regression ? target : named ? 1 : loss.other_class;
        total += loss_of_output(loss, outputs[index], coded, slope);
        slopes[index] += share * slope;
    }
    return total;
}

// A thread for each of `examples`, from the batch's `first` on, writes its loss and the loss's slopes, and clears its
// squared norm. `rows` are the whole batch's.
KERNEL differentiate_loss(Loss loss, Mixing mixing, unsigned first, unsigned examples, const float *outputs,
                          const float *targets, const unsigned *rows, float *losses, float *slopes,
                          float *squared_norms) {
    size_t example = blockIdx.x * THREADS + threadIdx.x;
    if (example >= examples) return;
    outputs += example * loss.outputs;
    slopes += example * loss.outputs;
    for (unsigned index = 0; index < loss.outputs; index++) slopes[index] = 0;
    float total = loss_against(loss, outputs, targets[rows[first + example]], 1 - mixing.share, slopes);
    if (mixing.share > 0) {
        float partner = targets[rows[(first + example + mixing.offset) % mixing.count]];
        total += mixing.share * (loss_against(loss, outputs, partner, mixing.share, slopes) - total);
    }
    losses[example] = total;
    squared_norms[example] = 0;
}

// Sends `len` values of each example to `to`, times their `factors` unless that is null.
KERNEL pass_on(float *to, int add, const float *values, const float *factors, unsigned len) {
    FOR_ENTRIES(index, len) {
        size_t at = example_start(len) + index;
        deliver(to + at, factors ? values[at] * factors[at] : values[at], add);
    }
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

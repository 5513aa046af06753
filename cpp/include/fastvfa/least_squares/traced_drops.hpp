// One factor of the matrix of off-policy LSTD(λ), for states whose features are in a dense table.
#pragma once

#include <cstdint>
#include <span>

namespace fastvfa {

// Transitions between the rows of a table of features. All the spans have the same length.
struct TracedRows {
  std::span<const int64_t> state, next_state;
  std::span<const double> ratio, discount;
  std::span<const double> decay;  // the share of the following row's result that each takes on
};

// Writes, for each transition, ρ(x − γx′) plus its decay times the result for the next transition.
// The matrix is then Σ x·resultᵀ. The caller must check that every state is a row of `features`.
template <class T>
void traced_drops(const T* features, size_t width, const TracedRows& rows, T* out) {
  for (size_t t = rows.state.size(); t-- > 0;) {
    const T *x = features + rows.state[t] * width, *next = features + rows.next_state[t] * width;
    const auto ratio = static_cast<T>(rows.ratio[t]), discount = static_cast<T>(rows.discount[t]);
    const bool is_last = t + 1 == rows.state.size();
    const T decay = is_last ? 0 : static_cast<T>(rows.decay[t]);
    const T* later = is_last ? x : out + (t + 1) * width;
    T* __restrict result = out + t * width;
    for (size_t i = 0; i < width; ++i) {
      result[i] = ratio * (x[i] - discount * next[i]) + decay * later[i];
    }
  }
}

}  // namespace fastvfa

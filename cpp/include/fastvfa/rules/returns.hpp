// The λ-return (Sutton and Barto 2018, §12.1). At λ = 1 it is the n-step or Monte Carlo return.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fastvfa {

// A row's return, from the return of the row after. Where none follows, `lam` is zero.
template <class T>
T lambda_return(T reward, T discount, T lam, T next_value, T later_return) {
  // Grouped so that a row waits for the next through only one product and one sum.
  return (reward + discount * (1 - lam) * next_value) + (discount * lam) * later_return;
}

// Steps in time order, each with a row for every stream.
template <class T>
struct Rollout {
  size_t steps, streams;
  const T *reward, *next_value;  // `next_value` is not read after termination
  const uint8_t *terminated, *truncated;
};

// For float and double.
template <class T>
void lambda_returns(const Rollout<T>& rollout, double gamma, double lam, T* out);

}  // namespace fastvfa

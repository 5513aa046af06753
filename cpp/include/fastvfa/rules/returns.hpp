// The λ-return (Sutton and Barto 2018, §12.1). At λ = 1 it is the n-step or Monte Carlo return.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fastvfa {

// One step of the recursion G = r + γ((1 − λ)v′ + λG′). Pass `lam` = 0 where there is no G′.
template <class T>
T lambda_return(T reward, T discount, T lam, T next_value, T later_return) {
  // In this grouping, only one product and one sum have to wait for `later_return`.
  return (reward + discount * (1 - lam) * next_value) + (discount * lam) * later_return;
}

// A view of a table of steps × streams, in time order.
template <class T>
struct Rollout {
  size_t steps, streams;
  const T *reward, *next_value;  // `next_value` is not read after termination
  const uint8_t *terminated, *truncated;
};

// Writes every transition's λ-return, for float or double. Throws std::invalid_argument if γ or λ
// is outside [0, 1], or a return is not finite.
template <class T>
void lambda_returns(const Rollout<T>& rollout, double gamma, double lam, T* out);

}  // namespace fastvfa

#include "fastvfa/rules/returns.hpp"

#include <bit>
#include <limits>
#include <type_traits>

#include "fastvfa/base/errors.hpp"

namespace fastvfa {
namespace {

// Returns `value`, or zero if `drop`. It avoids a branch, which episode ends would mispredict.
template <class T>
[[gnu::always_inline]] inline T unless(uint8_t drop, T value) {
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  return std::bit_cast<T>(std::bit_cast<Bits>(value) & (Bits{drop != 0} - 1));
}

template <class T>
[[gnu::always_inline]] inline T return_at(const Rollout<T>& r, size_t at, T gamma, T lam, T later) {
  const uint8_t terminated = r.terminated[at];
  return lambda_return(r.reward[at], gamma, unless(terminated | r.truncated[at], lam),
                       unless(terminated, r.next_value[at]), later);
}

// Throws an error that names the input which made a return NaN or infinite.
template <class T>
[[noreturn]] void refuse_non_finite(const Rollout<T>& r) {
  for (size_t at = 0; at < r.steps * r.streams; ++at) {
    require(std::isfinite(r.reward[at]), "row ", at / r.streams, ": reward is ", r.reward[at],
            "; expected a finite number");
    require(r.terminated[at] || std::isfinite(r.next_value[at]), "row ", at / r.streams,
            ": next_value is ", r.next_value[at], "; expected a finite number");
  }
  refuse("the returns overflow; expected smaller rewards");
}

}  // namespace

template <class T>
void lambda_returns(const Rollout<T>& rollout, double gamma, double lam, T* __restrict out) {
  require_between(gamma, 0, 1, "gamma");
  require_between(lam, 0, 1, "lam");
  const Rollout<T> r = rollout;
  if (r.steps == 0) return;
  const auto g = static_cast<T>(gamma), l = static_cast<T>(lam);
  const size_t last = (r.steps - 1) * r.streams;
  for (size_t at = last; at < last + r.streams; ++at) out[at] = return_at<T>(r, at, g, 0, 0);
  if (r.streams == 1) {
    T later = out[last];
    for (size_t at = last; at-- > 0;) out[at] = later = return_at(r, at, g, l, later);
  } else {
    for (size_t end = last; end > 0; end -= r.streams) {
      for (size_t at = end - r.streams; at < end; ++at) {
        out[at] = return_at(r, at, g, l, out[at + r.streams]);
      }
    }
  }
  // Zero times NaN or infinity is NaN, so a bad number reaches the first step even across episode
  // ends. Checking that step is enough.
  for (size_t at = 0; at < r.streams; ++at) {
    if (!std::isfinite(out[at])) refuse_non_finite(r);
  }
}

template void lambda_returns(const Rollout<float>&, double, double, float*);
template void lambda_returns(const Rollout<double>&, double, double, double*);

}  // namespace fastvfa

// A quick exponential of small numbers, for `unaryExpr`.
#pragma once

#include <Eigen/Core>

namespace fastvfa {

// eˣ for x within ±0.1, where ten terms of the series are exact to rounding.
struct ExpOfSmall {
  template <class Packet>
  [[gnu::always_inline]] Packet packetOp(const Packet& x) const {
    static constexpr double kTerms[] = {1. / 362880, 1. / 40320, 1. / 5040, 1. / 720, 1. / 120,
                                        1. / 24,     1. / 6,     1. / 2,    1,        1};
    return Eigen::internal::ppolevl<Packet, 9>::run(x, kTerms);
  }

  double operator()(double x) const { return packetOp(x); }
};

}  // namespace fastvfa

template <>
struct Eigen::internal::functor_traits<fastvfa::ExpOfSmall> {
  enum { Cost = 18, PacketAccess = true };
};

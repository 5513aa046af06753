// Adds a run of transitions to the equations. Short dense rows go in a few features at a time, with
// those features' sums held in registers. The arithmetic is that of one transition at a time, and
// in the same order.
#include <array>

#include "least_squares/equations.hpp"

namespace fastvfa {
namespace {

// With t for the trace, or at λ = 0 the last row, each row x queues (x + `trace_share`·t)·xᵀ. It
// then adds `to_b`·x to b, and `to_trace`·x to t.
struct RowScales {
  double trace_share, to_b, to_trace;
};

struct DenseRows {
  const double* x;
  size_t width;
  std::span<const RowScales> scales;
  double *b, *largest, *trace;  // `trace` is null at λ = 0
  DenseProducts::Rows queued;
};

// Takes as many whole packets as there are from this feature on, and returns where they
// end.
template <class Packet>
size_t add_packets(const DenseRows& rows, size_t feature) {
  using namespace Eigen::internal;
  constexpr size_t kWidth = unpacket_traits<Packet>::size;
  const size_t width = rows.width, stride = rows.queued.stride;
  const bool traced = rows.trace;
  for (; feature + kWidth <= width; feature += kWidth) {
    const double* from = rows.x + feature;
    double *left = rows.queued.left + feature, *right = rows.queued.right + feature;
    Packet b = ploadu<Packet>(rows.b + feature), largest = ploadu<Packet>(rows.largest + feature);
    Packet trace = ploadu<Packet>(traced ? rows.trace + feature : from - width);
    for (const auto [trace_share, to_b, to_trace] : rows.scales) {
      const Packet x = ploadu<Packet>(from);
      pstoreu(left, padd(x, pmul(pset1<Packet>(trace_share), trace)));
      pstoreu(right, x);
      largest = pmax(largest, pabs(x));
      b = padd(b, pmul(pset1<Packet>(to_b), x));
      trace = traced ? padd(trace, pmul(pset1<Packet>(to_trace), x)) : x;
      from += width;
      left += stride;
      right += stride;
    }
    pstoreu(rows.b + feature, b);
    pstoreu(rows.largest + feature, largest);
    if (traced) pstoreu(rows.trace + feature, trace);
  }
  return feature;
}

Terms terms_at(const Run& run, size_t at) { return Terms::of(run.block.row(run.first + at)); }

}  // namespace

void Equations::add(const Run& run) {
  const bool in_bulk = shape_.dense && dense_[0].narrow();
  for (size_t at = 0; at < run.count; ++at) {
    add({terms_at(run, at), terms_at(run, at + 1), run.rewards[at], run.discount, 1,
         run.continues});
    if (in_bulk) at += add_dense_rows(run, at + 1);
  }
}

// Adds the transitions from `first`, which follows one of the same run, and returns how many. It
// stops short of any that would empty a queue or fold the trace.
size_t Equations::add_dense_rows(const Run& run, size_t first) {
  std::array<RowScales, 64> scales;
  const size_t most = std::min({run.count - first, scales.size(), dense_[0].room(),
                                static_cast<size_t>(rows_until_flush() - 1)});
  const double decay = run.discount * lam_;
  size_t count = 0;
  for (; lam_ == 0 && count < most; ++count) {
    scales[count] = {-run.discount, run.rewards[first + count], 0};
  }
  for (; count < most && !trace_needs_folding(decay); ++count, ++unfolded_rows_) {
    const double trace_share = -run.discount * scale_ * (1 - lam_);
    scale_ *= decay;
    const double amount = 1 / scale_;
    scales[count] = {trace_share, -(amount * sum_), amount};
    sum_ += run.rewards[first + count] * scale_;
  }
  if (count == 0) return 0;

  const DenseRows rows{.x = terms_at(run, first).values,
                       .width = static_cast<size_t>(shape_.features),
                       .scales = {scales.data(), count},
                       .b = b_.data(),
                       .largest = scales_.largest(),
                       .trace = lam_ > 0 ? trace_.data() : nullptr,
                       .queued = dense_[0].push_rows(count)};
  using Packets = Eigen::internal::packet_traits<double>;
  const size_t whole = add_packets<Packets::type>(rows, 0);
  add_packets<double>(rows, add_packets<Packets::half>(rows, whole));
  if (run.discount != 0) {
    if (lam_ == 0) last_.assign(terms_at(run, first + count - 1));
    next_.assign(terms_at(run, first + count));
  }
  recent_rows_ += static_cast<int64_t>(count);
  return count;
}

}  // namespace fastvfa

#include "fastvfa/features/features.hpp"

#include <Eigen/Core>
#include <algorithm>

#include "features/checks.hpp"

namespace fastvfa {

InputSpec checked_input(const Bounds& bounds) {
  const InputSpec input{InputSpec::Kind::array, bounds.shape};
  require(
      input.size() > 0 && bounds.low.size() == input.size() && bounds.high.size() == input.size(),
      "low and high must have the same shape, with at least one dimension");
  for (size_t d = 0; d < input.size(); ++d) {
    const double low = bounds.low[d], high = bounds.high[d];
    // Gymnasium's spaces use the largest float32 to mean that there is no bound.
    require(std::abs(low) < 1e38 && std::abs(high) < 1e38, "dimension ", d,
            " has unusable bounds, low ", low, " and high ", high,
            "; expected the finite range that its values take");
    require(high - low > 1e-200, "dimension ", d, " has low ", low, " and high ", high,
            "; expected low < high");
  }
  return input;
}

bool surely_within(const Rows& rows, double limit) {
  if (rows.bound <= limit || !rows.values) return true;
  return Eigen::VectorXd::Map(rows.values, rows.entries()).squaredNorm() < limit * limit;
}

void Features::shape_for(const Observation& obs, FeatureBuffer& out) const {
  out.make_room(capacity_for(obs));
  out.layout = layout_of(obs);
  out.shaped_ = !takes_indices() && !traits_.per_action;
}

bool Features::can_produce(const FeatureVector& x, int n_actions) const {
  if (traits_.layout == Layout::dense) {
    return x.layout == Layout::dense &&
           x.count == int64_t{n_features()} * (traits_.per_action ? n_actions : 1);
  }
  const bool shaped = takes_indices() ? x.layout == Layout::binary || x.layout == Layout::weighted
                                      : x.layout == traits_.layout && x.count > 0;
  return shaped && std::all_of(x.indices, x.indices + x.count,
                               [&](int32_t index) { return index >= 0 && index < n_features(); });
}

void Features::check_rows(const Rows& rows) const {
  for (size_t at = 0; at < rows.count; ++at) check(rows.row(at));
}

FeatureRows Features::room_for(const Rows& rows, size_t width, FeatureBuffer& room) const {
  room.make_room(rows.count * traits_.capacity + takes_indices() * rows.entries());
  return {{rows.count, width, rows.offsets, room.values, room.indices},
          layout_with(rows.values != nullptr)};
}

FeatureRows Features::encode_rows(const Rows& rows, FeatureBuffer& room) const {
  FeatureRows encoded = room_for(rows, 0, room);
  size_t filled = 0;
  for (size_t at = 0; at < rows.count; ++at) {
    const Observation obs = rows.row(at);
    const int count = write(obs, room.index_room() + filled, room.value_room() + filled);
    if (layout_of(obs) != encoded.layout) std::fill_n(room.value_room() + filled, count, 1.0);
    filled += count;
  }
  // While the width is 0, `entries()` counts only the variable part of the rows. The rest is the
  // fixed width.
  encoded.width = (filled - encoded.entries()) / rows.count;
  return encoded;
}

}  // namespace fastvfa

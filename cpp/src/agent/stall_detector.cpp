#include "fastvfa/agent/stall_detector.hpp"

#include <Eigen/Core>
#include <numeric>

namespace fastvfa {
namespace {

// The squared net movement over 8 intervals is 8 times the sum of theirs along a straight line, and
// about equal to it in a random walk.
constexpr int64_t kIntervals = 8;
constexpr double kStraightPath = 5;

double squared_distance(std::span<const double> a, std::span<const double> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                               [](double x, double y) { return (x - y) * (x - y); });
}

// The level has its own step size, so its movement says nothing about the rule's. This returns the
// weights without it, each scaled by how much it moves the values.
std::vector<double> weights_without_level(Rule& rule, const std::optional<ConstantFit>& constant) {
  std::vector<double> weights(rule.n_weights());
  rule.get_weights(weights);
  if (!constant && rule.traits().learns_later) {
    // The level is learned from one-step errors, and this rule from longer returns. The two
    // disagree a little, so its weights all drift one way while the level drifts the other. No
    // value changes by that, and subtracting the mean of the weights in use removes it.
    auto all = Eigen::ArrayXd::Map(weights.data(), std::ssize(weights));
    const double mean = all.sum() / std::max<double>((all != 0).count(), 1);
    all = (all != 0).select(all - mean, 0.0);
  }
  const Boosts& boosts = rule.boosts();
  if (!boosts.centers() && (!constant || constant->weights().empty())) return weights;
  const auto scale_by_spreads = [&](auto& columns) {
    for (int64_t at = 0; !boosts.empty() && at < columns.cols(); ++at) {
      columns.col(at) *= boosts.spread(at);
    }
  };
  auto table =
      Eigen::MatrixXd::Map(weights.data(), rule.levels().size(), rule.features()->n_features());
  scale_by_spreads(table);
  if (boosts.centers()) return weights;  // A constant has no spread, so it is out already.
  Eigen::RowVectorXd direction = Eigen::RowVectorXd::Map(constant->weights().data(), table.cols());
  scale_by_spreads(direction);
  direction.normalize();
  const Eigen::VectorXd along = table * direction.transpose();
  table.noalias() -= along * direction;
  return weights;
}

}  // namespace

bool StallDetector::has_stalled(int64_t age, Rule& rule,
                                const std::optional<ConstantFit>& constant) {
  last_look_ = age;
  Sketch now{};
  for (uint64_t hash = 0; const double weight : weights_without_level(rule, constant)) {
    hash = hash * 6364136223846793005 + 1442695040888963407;
    now[hash >> 58] += (hash >> 57 & 1) ? weight : -weight;
  }
  path_ += squared_distance(now, latest_);
  latest_ = now;
  if (looks_++ % kIntervals != 0) return false;
  const bool stalled = looks_ > 1 && squared_distance(now, first_) > kStraightPath * path_;
  first_ = now;
  path_ = 0;
  return stalled;
}

void StallDetector::serialize(Archive& archive) {
  archive.fixed("stall.first", std::span<double>(first_));
  archive.fixed("stall.latest", std::span<double>(latest_));
  archive.scalar("stall.path", path_);
  archive.count("stall.looks", looks_);
  archive.count("stall.last_look", last_look_);
}

}  // namespace fastvfa

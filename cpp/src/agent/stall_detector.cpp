#include "fastvfa/agent/stall_detector.hpp"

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

}  // namespace

bool StallDetector::has_stalled(int64_t age, std::span<const double> weights) {
  last_look_ = age;
  Sketch now{};
  for (uint64_t hash = 0; const double weight : weights) {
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

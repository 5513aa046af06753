#include "fastvfa/policies/optimism.hpp"

#include <utility>

namespace fastvfa {
namespace {

// The margin fades to nothing over this many steps. The values that it has raised last longer.
constexpr double kRaisingSteps = 1e5, kSearchSteps = 3e5;

constexpr double kGapWindows = 4;

// A reward this many spreads above the mean is a prize of the kind that the search is for. It shows
// the task's true scale, so from then on the lead need be only a few times as large as it.
constexpr double kPrize = 5, kLeadInPrizes = 3;

// Where no episode terminates, only optimism brings the agent back to where it began. So it keeps
// its whole lead there, and this share of its margin.
constexpr double kTrickle = 0.01;

// Over one episode, the margins add up to at most this share of the lead that is still missing.
constexpr double kTaper = 0.6;

}  // namespace

bool Optimism::is_raising(const Options& options, int64_t step) {
  return options.pace > 0 && static_cast<double>(step) < kRaisingSteps;
}

bool Optimism::is_searching(const Options& options, int64_t step) {
  return options.pace > 0 && options.lam < 1 && static_cast<double>(step) < kSearchSteps;
}

// The margin stops once the untried actions are far enough ahead, so that a small task soon
// settles. It starts again if new states or larger rewards halve that lead.
double Optimism::next_margin(const Options& options, int64_t step, double gap) {
  if (seen_.steps == 0) return 0;  // it starts to watch the rewards with the next window
  // The spread is the rewards' standard deviation, with each termination counted as a step down to
  // zero. One more is assumed, so that equal rewards have a spread too. If they are all zero, any
  // tiny unit will do.
  const double mean = seen_.reward / seen_.steps;
  const double variance = std::max(seen_.squared_reward / seen_.steps - mean * mean, 0.0);
  const double spread =
      std::max(std::sqrt(variance + (seen_.ends + 1) / seen_.steps * mean * mean), 1e-30);

  greatest_reward_ = std::max(greatest_reward_, seen_.window_peak);
  const double excess = std::exchange(seen_.window_peak, -kLargestNumber) - mean;
  if (excess > kPrize * spread) prize_ = std::max(prize_, excess);
  double lead = options.lead * spread;
  const bool is_episodic = seen_.ends > 0;
  if (prize_ > 0 && is_episodic) lead = std::min(lead, kLeadInPrizes * prize_);
  gap_ += (gap - gap_) / kGapWindows;
  short_of_lead_ = gap_ < (short_of_lead_ ? 1 : 0.5) * lead;
  const double left = 1 - static_cast<double>(step) / kRaisingSteps;
  const double margin = options.pace * spread * left * left;
  if (!short_of_lead_) return is_episodic ? 0 : kTrickle * margin;
  if (!is_episodic) return margin;

  // The margin adds up along an episode, and so sinks its early states most. If it stopped at once,
  // the path in use would recover and leave the others behind. So in episodes it tapers off.
  return std::min(margin, kTaper * (lead - gap_) * seen_.ends / seen_.steps * left * left);
}

void Optimism::serialize(Archive& archive) {
  archive.records("seen", std::span(&seen_, 1));
  archive.scalar("gap", gap_);
  archive.flag("short_of_lead", short_of_lead_);
  archive.scalar("prize", prize_);
  // If rewards were seen but their greatest was not saved, it could have been anything.
  if (archive.loading()) greatest_reward_ = seen_.steps > 0 ? kLargestNumber : 0;
  archive.optional("greatest.", seen_.steps > 0,
                   [&] { archive.scalar("reward", greatest_reward_); });
}

}  // namespace fastvfa

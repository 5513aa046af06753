// Feeds an estimator: encodes observations, follows episodes, chooses actions and forms targets.
// A predictor is a learner with one action.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "fastvfa/actor.hpp"
#include "fastvfa/estimator.hpp"
#include "fastvfa/random.hpp"
#include "fastvfa/schedule.hpp"

namespace fastvfa {

// A transition that something else chose.
struct Row {
  Observation obs{};
  int action = 0;
  Outcome outcome{};
  int next_action = kNoAction;
  double rho = 1;
  std::optional<double> discount{};
};

// When `act` is greedy without being asked to be. It never is inside an episode of its own.
enum class Greedy { never, after_logs_only, always };

// Every call checks its input before it changes anything.
class Learner final : public Actor {
 public:
  Learner(std::shared_ptr<Estimator> estimator, double gamma, const Schedule& epsilon,
          const Random& random);

  // Acting and learning.
  int begin(const Observation& obs, Mask mask) override;
  int step(const Outcome& outcome) override;

  enum class Episode { closed, acting, following };

  // An open episode, set aside with its trace.
  struct Paused {
    Episode episode = Episode::closed;
    std::unique_ptr<FeatureBuffer> state = std::make_unique<FeatureBuffer>();
    int action = 0;
    std::vector<double> prior_values;
    double prior_greatest = 0;
    int64_t generation = 0;
    std::any rule;
  };

  // `resume` ends any other episode.
  void pause(Paused& paused);
  void resume(Paused& paused, int n_streams);
  void end_episode();

  // Returns the TD error. A row that does not start where the last one ended starts an episode.
  double update(const Row& row, Source source = Source::given);
  void partial_fit(const Transitions& data, Pacer& pacer, Source source = Source::log);
  void fit(const Transitions& data, Pacer& pacer);

  // The part of `fit` or `partial_fit` that comes before learning, for a caller that passes the
  // transitions to `update` itself. Returns whether each starts where the one before ended.
  std::vector<uint8_t> start_log(const Transitions& data, bool from_scratch, Pacer& pacer);

  // No learning. The values last until the next call.
  std::span<const double> values(const Observation& obs);
  int act(const Observation& obs, Mask mask, bool greedy, Random& random);

  // The action that `begin` or `step` would choose here, for a caller that learns by `update`.
  int explore(const Observation& obs, Mask mask);

  // The policy's choice among values that the caller supplies, which it may overwrite.
  int choose_by(std::span<double> preferences, Mask mask, bool greedy, Random& random) const;

  bool acts_greedily() const {
    return greedy_ == Greedy::always || (greedy_ == Greedy::after_logs_only && logs_only_);
  }

  // A row's mask starts `mask_stride` after the one before.
  void act(const Observations& rows, Mask masks, size_t mask_stride, bool greedy, Random& generator,
           int64_t* out, Pacer& pacer);

  // The values of the observation that `begin` or a non-terminal `step` last took.
  std::span<const double> current_values();

  void check_weights(std::span<const double> weights) const;
  void set_weights(std::span<const double> weights);
  void count_merged(int64_t steps);
  void set_epsilon(const Schedule& epsilon, Greedy greedy = Greedy::never) {
    epsilon_ = epsilon.checked(1, "epsilon");
    greedy_ = greedy;
  }

  // Refuses if its file left out transitions, and that cost it `needed` or more.
  void require_not_lost(Lost needed) const;

  Estimator& estimator() { return *estimator_; }
  const InputSpec& input() const { return input_; }
  int n_actions() const { return estimator_->n_actions(); }
  int64_t steps() const { return steps_; }
  bool in_episode() const { return episode_ != Episode::closed; }
  Source last_source() const { return source_; }
  double epsilon() const { return epsilon_.at(steps_); }
  Random& random() { return random_; }
  int64_t episode_token() const override { return episode_token_; }

  void serialize(Archive& archive);

 private:
  void check(const Outcome& outcome) const;
  void check_reward(double reward) const;
  void check(const Row& row) const;
  void encode_next(const Outcome& outcome);
  void bootstrap(std::span<const double> values, const Row& row, const Outcome& outcome,
                 bool choose, Experience& experience);
  void pass_on(const Row& row, const Outcome& outcome, bool choose, Experience& experience);
  int choose_in(const FeatureVector& x, Mask mask, std::span<double> preferences);
  bool is_current(const FeatureVector& x) const;
  void take_from(Source source);
  void follow(bool continues);

  template <class Use>
  decltype(auto) with_rule(Use use);
  template <class Rule>
  double advance(Rule& rule, const FeatureVector& x, const FeatureVector& next, const Row& row,
                 const Outcome& outcome, bool choose);
  double advance_to_next(const Row& row, const Outcome& outcome, bool choose);

  void encode_next(const Observations& next_obs, size_t at);
  Row row_of(const Transitions& data, size_t at);
  std::vector<uint8_t> check_table(const Transitions& data, bool carry_on, Pacer& pacer);
  template <class Rule>
  void learn_rows(Rule& rule, const Transitions& data, const std::vector<uint8_t>& continues,
                  Pacer& pacer);

  std::shared_ptr<Estimator> estimator_;
  const Features& features_;
  InputSpec input_;
  Target target_;
  bool is_sparse_td_;
  double gamma_, largest_reward_;
  Schedule epsilon_;
  Greedy greedy_ = Greedy::never;
  Random random_;
  int64_t steps_ = 0;
  Source source_ = Source::given;  // of the latest transitions
  bool logs_only_ = false;         // all that it has learned came from logs
  Lost lost_ = Lost::nothing;
  int n_streams_ = 1;
  int64_t generation_ = 0;  // counts the times that the weights were replaced

  // The open episode: where it stands, and how that state looked before the last update.
  Episode episode_ = Episode::closed;
  int64_t episode_token_ = 0;
  std::unique_ptr<FeatureBuffer> current_ = std::make_unique<FeatureBuffer>();
  int64_t current_digest_ = 0;  // if not zero, it stands in for features that a file left out
  int action_ = 0;
  std::vector<double> prior_values_;
  double prior_greatest_ = 0, bootstrap_ = 0;
  double unsettled_discount_ = 0;  // not zero while the last target awaits its action

  std::unique_ptr<FeatureBuffer> next_ = std::make_unique<FeatureBuffer>();
  std::unique_ptr<FeatureBuffer> scratch_ = std::make_unique<FeatureBuffer>();
  std::vector<double> scratch_values_, rewards_;
  ObservationBuffer obs_buffer_, next_buffer_;
};

}  // namespace fastvfa

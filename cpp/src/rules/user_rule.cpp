#include "fastvfa/rules/rules.hpp"
#include "rules/linear_rule.hpp"
#include "rules/user_calls.hpp"

namespace fastvfa {
namespace {

// The numbers that name features start here, so that an action passed in their place is refused.
constexpr int64_t kFirstName = int64_t{1} << 32;

int64_t name_features(bool is_next, int64_t action) { return kFirstName + 2 * action + is_next; }

// What the user's calls need of the transition that is being learned. A pointer to the whole of it
// would make the step write out fields that it otherwise keeps in registers, or drops.
struct CurrentTransition {
  struct Placed {
    const FeatureVector* x;  // null after a termination
    int action;
  };

  void take(const Transition& t) {
    x = &t.x;
    next_x = t.next_x;
    next_mask = t.next_mask;
    exploration = t.exploration;
    step = t.step;
  }

  Placed find(int64_t name) const {
    const uint64_t offset = static_cast<uint64_t>(name) - kFirstName;
    require(offset < 2 * static_cast<uint64_t>(rule.n_actions()),
            "x must be t.x, t.next_x or a result of with_action, got ", name);
    return {offset % 2 ? next_x : x, static_cast<int>(offset / 2)};
  }

  double checked(double amount, const char* call) const {
    if (is_usable(amount)) [[likely]] {
      return amount;
    }
    diverge(amount, call);
  }

  [[noreturn, gnu::noinline, gnu::cold]] void diverge(double amount, const char* call) const {
    throw DivergenceError(message("learning diverged at step ", step, ": the rule passed ", amount,
                                  " to ", call, "; expected a finite number within ±1e40"));
  }

  Rule& rule;
  const FeatureVector *x = nullptr, *next_x = nullptr;
  Mask next_mask = nullptr;
  const Exploration* exploration = nullptr;
  int64_t step = 0;
};

// The calls that do not depend on the weights' store.
class TransitionCalls : public UserWeights {
 public:
  int64_t with_action(int64_t x, int64_t action) final {
    current_.find(x);
    return name_features(x % 2, checked_action(action));
  }

  double next_probability(int64_t action) final {
    checked_action(action);
    const CurrentTransition& t = current_;
    if (!t.next_x) return 0;
    const size_t count = current_.rule.n_actions();
    numbers_.resize(2 * count);
    current_.rule.values(*t.next_x, numbers_.data());
    const ActionValues<> q({numbers_.data(), count}, t.next_mask);
    t.exploration->at(t.step).probabilities(q, &numbers_[count]);
    return numbers_[count + action];
  }

  FeatureVector features(int64_t name) final {
    const auto [x, action] = current_.find(name);
    return x ? current_.rule.features()->of_action(*x, action) : FeatureVector{};
  }

 protected:
  explicit TransitionCalls(const CurrentTransition& current) : current_(current) {}
  ~TransitionCalls() = default;

  const CurrentTransition& current_;

 private:
  int64_t checked_action(int64_t action) const {
    require_between(action, 0, current_.rule.n_actions() - 1, "action");
    return action;
  }

  std::vector<double> numbers_;
};

// `level` is added to the store's values.
template <class Store>
class StoreCalls final : public TransitionCalls {
 public:
  StoreCalls(const CurrentTransition& current, Store& store, const Level& level)
      : TransitionCalls(current), store_(store), level_(level) {}

  FASTVFA_FLATTEN double value(int64_t name) override {
    const auto [x, action] = current_.find(name);
    return x ? store_.value(*x, action) + level_.value : 0;
  }

  double trace_dot(int64_t name) override {
    const auto [x, action] = current_.find(name);
    return x ? store_.products(*x, action).trace : 0;
  }

  double squared_norm(int64_t name) override {
    const auto [x, action] = current_.find(name);
    return x ? store_.squared_norm(*x, action) : 0;
  }

  void decay(double factor) override {
    require(!(factor < 0), "the factor of decay must not be negative, got ", factor);
    store_.decay(current_.checked(factor, "decay"));
  }

  void add_trace(int64_t name, double amount) override {
    const auto [x, action] = current_.find(name);
    if (x) store_.add_trace(*x, action, current_.checked(amount, "add_trace"));
  }

  void replace_trace(int64_t name, double amount) override {
    const auto [x, action] = current_.find(name);
    if (x) store_.replace_trace(*x, action, current_.checked(amount, "replace_trace"));
  }

  void step(double amount) override { store_.step(current_.checked(amount, "step")); }

  void add(int64_t name, double amount) override {
    const auto [x, action] = current_.find(name);
    if (x) store_.add_weights(*x, action, current_.checked(amount, "add"));
  }

 private:
  Store& store_;
  const Level& level_;
};

template <class Store>
class UserRule final : public LinearRule<Store>, public UserLearning, public SecondaryWeights {
 public:
  static constexpr bool kLearnsAtOnce = true, kLooksAhead = true;

  UserRule(FeaturesPtr features, int64_t n_actions, const TdOptions& options,
           UserFunctions functions)
      : LinearRule<Store>(std::move(features), n_actions, options),
        functions_(std::move(functions)) {
    this->traits_.looks_ahead = kLooksAhead;
    this->traits_.needs_restraint = false;  // It may add rewards, or weight its trace itself.
  }

  double learn(const Transition& e) override {
    const double decay = this->decay_for(e);
    const bool is_greedy = this->traits_.target == Target::greatest || e.next_action == kNoAction;
    // The user sees whole values, so the level goes back into them and not into the reward.
    const bool starts = !std::exchange(episode_.is_open, true);
    UserTransition t{
        .x = name_features(false, e.action),
        .next_x = name_features(true, is_greedy ? e.next_greedy_action : e.next_action),
        .reward = e.reward - this->level().rate,
        .discount = e.discount,
        .next_value = e.next_x ? e.next_value + this->level().value : 0,
        .rho = e.rho,
        .alpha = this->step_size(e, decay),
        .lam = this->lam_,
        .trace_decay = decay,
        .action = e.action,
        .next_action = e.next_action,
        .n_actions = this->n_actions(),
        .step = e.step,
        .starts = starts,
        .terminated = !e.next_x,
        .was_greedy = starts || e.was_greedy,
        .memory = {}};
    std::ranges::copy(episode_.memory, t.memory);
    current_.take(e);
    RunningUpdate update(main_calls_, get_secondary_calls_);
    const double error = functions_.update(t);
    if (update.failure) std::rethrow_exception(update.failure);
    std::ranges::copy(t.memory, episode_.memory.begin());
    this->decay_ = e.discount * this->lam_;
    // A rule may add rewards of its own, so errors of the usual size are never divergence.
    this->guard_.observe_reward(1);
    return this->guard_.checked(error, e);
  }

  void set_functions(UserFunctions functions) override { functions_ = std::move(functions); }

  void end_episode() override {
    LinearRule<Store>::end_episode();
    if (secondary_) secondary_->decay(0);
    episode_ = {};
  }

  std::any take_episode() override {
    return SetAside{LinearRule<Store>::take_episode(), std::exchange(episode_, {}),
                    secondary_ ? std::optional(secondary_->take_trace()) : std::nullopt};
  }

  void put_episode(std::any& any) override {
    auto& aside = std::any_cast<SetAside&>(any);
    LinearRule<Store>::put_episode(aside.main);
    episode_ = aside.episode;
    if (aside.secondary_trace) secondary().put_trace(*aside.secondary_trace);
  }

  void serialize_episode(Archive& archive, std::any& any) override {
    auto& aside = Rule::episode_in<SetAside>(archive, any);
    LinearRule<Store>::serialize_episode(archive, aside.main);
    aside.episode.serialize(archive);
    bool has_trace = aside.secondary_trace.has_value();
    archive.flag("user.has_secondary", has_trace);
    if (!has_trace) return;
    auto& trace = archive.loading() ? aside.secondary_trace.emplace() : *aside.secondary_trace;
    archive.within("secondary.", [&] { secondary().serialize_trace(archive, trace); });
  }

  void reset() override {
    functions_.reset();
    this->store_.reset();
    LinearRule<Store>::reset();
    secondary_.reset();
    episode_ = {};
  }

  void get_secondary(std::span<double> out) const override {
    if (secondary_) secondary_->get_weights(out);
    if (!secondary_) std::ranges::fill(out, 0);
  }

  void set_secondary(std::span<const double> weights) override {
    secondary().set_weights(weights);
    this->guard_.observe_assigned(weights);
    end_episode();
  }

  void serialize(Archive& archive) override {
    LinearRule<Store>::serialize(archive);
    episode_.serialize(archive);
    bool has_secondary = secondary_.has_value();
    archive.flag("user.has_secondary", has_secondary);
    if (!has_secondary) return secondary_.reset();
    archive.within("secondary.", [&] { secondary().serialize(archive); });
  }

 private:
  struct Episode {
    void serialize(Archive& archive) {
      archive.flag("user.in_episode", is_open);
      archive.fixed("user.memory", std::span<double>(memory));
    }

    bool is_open = false;
    std::array<double, std::size(UserTransition{}.memory)> memory{};
  };

  struct SetAside {
    std::any main;
    Episode episode;
    std::optional<typename Store::Trace> secondary_trace;
  };

  // Most rules have no secondary weights, so they take no memory until they are used.
  Store& secondary() { return secondary_ ? *secondary_ : secondary_.emplace(*this); }

  static constexpr Level kNoLevel{};

  UserFunctions functions_;
  Episode episode_;
  std::optional<Store> secondary_;
  CurrentTransition current_{*this};
  StoreCalls<Store> main_calls_{current_, this->store_, this->level()};
  std::optional<StoreCalls<Store>> secondary_calls_;
  RunningUpdate::GetWeights get_secondary_calls_ = [this]() -> UserWeights& {
    return secondary_calls_.emplace(current_, secondary(), kNoLevel);
  };
};

}  // namespace

RulePtr user_rule(FeaturesPtr features, int64_t n_actions, const TdOptions& options,
                  UserFunctions functions) {
  // With dense features, the arithmetic hides what an inlined step would gain.
  if (features->traits().layout == Layout::dense) {
    return std::make_shared<UserRule<DenseStore>>(features, n_actions, options, functions);
  }
  return with_inlined_step<UserRule<SparseStore>>(features, n_actions, options, functions);
}

}  // namespace fastvfa

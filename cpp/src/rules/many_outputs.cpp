// Many predictions from one stream, each with its own reward and γ (Horde, Sutton and others 2011).
#include <numeric>
#include <variant>

#include "fastvfa/rules/rules.hpp"
#include "rules/linear_rule.hpp"
#include "rules/td_step.hpp"
#include "stores/wide_store.hpp"

namespace fastvfa {
namespace {

// Outputs whose traces decay at similar rates, and so share a store. With `kShared`, the rates are
// equal and the outputs share one trace.
template <bool kShared>
struct OutputGroup {
  using Store = WideStore<kShared>;

  OutputGroup(const Rule& owner, std::vector<int> members, const std::vector<double>& all_gammas)
      : outputs(std::move(members)),
        prior(
            Outputs::Zero((outputs.size() + kOutputsInLine - 1) / kOutputsInLine * kOutputsInLine)),
        gammas(of(all_gammas.data(), all_gammas[outputs[0]])),
        store(owner.features()->n_features(), static_cast<int>(prior.size()), owner.boosts()) {}

  // Picks this group's entries from an array over all outputs. `put` does the reverse.
  Outputs of(const double* all, double padding = 0) const {
    Outputs own = Outputs::Constant(prior.size(), padding);
    for (size_t k = 0; k < outputs.size(); ++k) own[k] = all[outputs[k]];
    return own;
  }

  Outputs of_all(double shared) const {
    Outputs own = Outputs::Zero(prior.size());
    own.head(outputs.size()).setConstant(shared);
    return own;
  }

  void put(const Outputs& own, double* all) const {
    for (size_t k = 0; k < outputs.size(); ++k) all[outputs[k]] = own[k];
  }

  // A negative `discount` means that each output uses its own γ.
  Outputs discounts(double discount) const {
    return discount < 0 ? gammas : Outputs(Outputs::Constant(gammas.size(), discount));
  }

  void decay(const Outputs& factors) {
    if constexpr (kShared) {
      store.decay(factors[0]);
    } else {
      store.decay(factors);
    }
  }

  std::vector<int> outputs;
  Outputs prior, gammas;
  Store store;
};

class ManyTd final : public SteppedRule, public OutputErrors {
 public:
  ManyTd(FeaturesPtr features, const TdOptions& options, const std::vector<double>& gammas)
      : SteppedRule(std::move(features), 1, {options.alpha, options.lam, {}, Target::none},
                    std::ssize(gammas)),
        trace_(options.trace),
        gammas_(gammas),
        errors_(gammas.size()) {
    for (const double gamma : gammas) require_between(gamma, 0, 1, "gamma");
    require_memory(16.0 * this->features()->n_features() * (n_outputs() + kOutputsInLine),
                   "the weights", "use fewer features or outputs");
    greatest_gamma_ = std::ranges::max(gammas);
    form_groups(gammas);
  }

  void values(const FeatureVector& x, double* out) override {
    for_each([&](auto& group) { group.put(group.store.products(x, 0).weights, out); });
  }

  void prefetch(const FeatureVector& x) const override {
    for (const auto& any : groups_) std::visit([&](auto& group) { group.store.prefetch(x); }, any);
  }

  double learn(const Transition& e) override {
    const double decay = decay_for(e);
    const double discount = e.discount_given || !e.next_x ? e.discount : -1;
    const auto norm = [&](const FeatureVector& x, int) {
      const bool plain = x.layout == Layout::binary || boosts().empty();
      return plain ? x.squared_norm(features()->traits().distinct) : boosts().norm(x);
    };
    const TdStep step{.trace = trace_,
                      .traced = lam_ > 0,
                      .fresh = decay == 0,
                      .alpha = step_sizer_.size(e, decay, trace_ == Trace::accumulating, norm)};
    // Skipping the levels saves a pass over the outputs. One that is in use has a reach.
    const bool has_levels = level().reach > 0;
    for_each([&](auto& group) {
      group.decay(group.discounts(last_discount_) * (lam_ * e.trace_ratio));
      const Outputs rewards = e.rewards ? group.of(e.rewards) : group.of_all(e.reward),
                    prior = group.prior;
      if (e.next_x) group.prior = group.store.products(*e.next_x, 0).weights;
      const Outputs discounts = group.discounts(discount);
      Outputs target = rewards + discounts * group.prior;
      for (size_t k = 0; has_levels && k < group.outputs.size(); ++k) {
        target[k] += levels()[group.outputs[k]].centered(0, discounts[k]);
      }
      guard_.observe_reward(size_of(rewards));
      const auto check = [&](const Outputs& errors) { guard_.checked(errors.abs().sum(), e); };
      group.put(step.take(group.store, e, target, prior, check), errors_.data());
    });
    last_discount_ = discount;
    decay_ = lam_ * (discount < 0 ? greatest_gamma_ : discount);
    return errors_[0];
  }

  std::span<const double> errors() const override { return errors_; }

  double discount(size_t output, const Transition& e) const override {
    return e.discount_given || !e.next_x ? e.discount : gammas_[output];
  }

  void add_to_weights(std::span<const double> direction, std::span<const double> amounts) override {
    for_each([&](auto& group) {
      const Outputs own = group.of(amounts.data());
      group.store.add_to_every_column(direction, own);
      group.prior += own;
    });
  }

  void end_episode() override {
    for_each([](auto& group) { group.store.decay(group.store.filled(0)); });
    decay_ = last_discount_ = 0;
  }

  void reset() override {
    if (guard_.has_seen_values()) for_each([](auto& group) { group.store.reset(); });
    end_episode();
    SteppedRule::reset();
  }

  void get_weights(std::span<double> out) override {
    for_each([&](auto& group) {
      for (int i = 0; i < features()->n_features(); ++i)
        group.put(group.store.weights(i), &out[i * errors_.size()]);
    });
  }

  void set_weights(std::span<const double> weights) override {
    end_episode();
    for_each([&](auto& group) {
      for (int i = 0; i < features()->n_features(); ++i)
        group.store.set_weights(i, group.of(&weights[i * errors_.size()]));
    });
    guard_.observe_assigned(weights);
  }

  void serialize(Archive& archive) override {
    SteppedRule::serialize(archive);
    archive.scalar("many.last_discount", last_discount_);
    for_each([&](auto& group) {
      archive.within(message("many.", group.outputs[0], "."), [&] {
        group.store.serialize(archive);
        archive.fixed("prior", std::span(group.prior.data(), group.prior.size()));
      });
    });
  }

 private:
  // A group's store starts a new span as often as its fastest-decaying trace needs, and maintains
  // old spans for as long as its slowest one lasts. To bound that work, the values of log(γλ)
  // within a group differ by a factor of 30 at most.
  void form_groups(const std::vector<double>& gammas) {
    std::vector<int> order(gammas.size());
    std::iota(order.begin(), order.end(), 0);
    if (lam_ > 0) std::ranges::stable_sort(order, {}, [&](int output) { return -gammas[output]; });
    for (auto first = order.begin(), end = first; first != order.end(); first = end) {
      const double slowest = gammas[*first] * lam_,
                   fastest = std::pow(std::min(slowest, 0.999), 30);
      while (end != order.end() && end - first < Outputs::MaxRowsAtCompileTime &&
             gammas[*end] * lam_ >= fastest) {
        ++end;
      }
      const std::vector<int> members(first, end);
      if (gammas[members.back()] * lam_ == slowest) {
        groups_.emplace_back(std::in_place_index<0>, *this, members, gammas);
      } else {
        groups_.emplace_back(std::in_place_index<1>, *this, members, gammas);
      }
    }
  }

  template <class Visit>
  void for_each(Visit visit) {
    for (auto& group : groups_) std::visit(visit, group);
  }

  Trace trace_;
  std::vector<double> gammas_;
  std::vector<std::variant<OutputGroup<true>, OutputGroup<false>>> groups_;
  double greatest_gamma_, last_discount_ = 0;
  std::vector<double> errors_;
};

}  // namespace

RulePtr many_td(FeaturesPtr features, const TdOptions& options, const std::vector<double>& gammas) {
  require(!gammas.empty(), "n_outputs must be at least 1");
  return std::make_shared<ManyTd>(std::move(features), options, gammas);
}

}  // namespace fastvfa

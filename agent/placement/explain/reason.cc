// Why a request was refused: first what was missing, then what took it away.
#include <algorithm>

#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/placement/devices/gpu_choice.h"
#include "agent/placement/devices/locality.h"
#include "agent/placement/explain/explain.h"
#include "agent/placement/explain/wording.h"
#include "agent/placement/search.h"
#include "agent/placement/view/catalog.h"
#include "agent/placement/view/filter.h"
#include "agent/placement/view/window.h"

namespace bindd {
namespace {

std::string no_such_device(const Topology& topology, std::string_view name) {
  std::vector<std::string> known;
  for (const Device& device : topology.devices()) {
    const std::string names = printable(join(device.names, " "));
    known.push_back(names.empty() || device.pci.empty()
                        ? names + device.pci
                        : fmt::format("{} ({})", names, device.pci));
  }
  return fmt::format("-bnear: this host has no device {}; it has {}", quote(name),
                     known.empty() ? "no GPU, NIC or InfiniBand adapter" : join(known, ", "));
}

class Reasoner {
 public:
  // For `never`, the view is of the idle host.
  Reasoner(const Occupancy& occupancy, const View& view, const Scope& scope, bool never)
      : occupancy_(occupancy),
        topology_(occupancy.topology()),
        view_(view),
        request_(view.request()),
        scope_(scope),
        never_(never),
        terms_(request_.soft ? Terms{} : strict_terms(topology_, request_)),
        free_gpus_(free_gpus(topology_, scope, never ? Load::kIdle : Load::kPresent)),
        of_interest_(topology_.cpus()) {
    if (never) terms_.window = false;
  }

  std::string reason(std::span<const Holder> holders, std::string_view gpu_limit) {
    const bool wants = wants_gpus(topology_, request_, scope_);
    if (wants && free_gpus_.size() < gpus_needed(topology_, request_, scope_))
      return too_few_gpus(holders, gpu_limit);
    clauses_.push_back(shortage(wants));
    name_limits();
    if (!never_) name_holders(holders);
    name_withheld();
    return join(clauses_, "; ");
  }

 private:
  std::string needed(int64_t count) const {
    return fmt::format("{} needed", count_units(topology_, request_, count, never_ ? "" : "free"));
  }
  std::string found(int64_t count) const {
    return fmt::format(", {}{}", count, never_ ? " found even with nothing held" : " found");
  }
  // "slot 3 of 4: ", where there are several.
  std::string failing_slot(const Terms& terms) const {
    if (set_count(request_) == 1) return "";
    Terms in_turn = terms;
    if (!terms.window && terms.zones.size() <= 1) in_turn.strategy = Strategy::kPack;
    return fmt::format("slot {} of {}: ", attempt(view_, in_turn).size() + 1, set_count(request_));
  }

  std::string too_few_gpus(std::span<const Holder> holders, std::string_view gpu_limit) {
    const int64_t count = gpus_needed(topology_, request_, scope_);
    const GpuSet pool = gpu_pool_of(topology_, scope_);
    const bool is_whole_host = pool == topology_.gpus();
    std::string limit(gpu_limit);
    if (is_whole_host) {
      limit = "this host has " + (pool.empty() ? "no GPU" : "only " + count_of(pool.size(), "GPU"));
    } else if (limit.empty()) {
      limit = fmt::format("the job may use {}{}", pool.empty() ? "" : "only ", name_gpus(pool));
    }
    if (never_) return fmt::format("{} needed, but {}", count_of(count, "GPU"), limit);
    clauses_.push_back(count_of(count, "free GPU") + " needed" + found(free_gpus_.size()));
    if (!is_whole_host) clauses_.push_back(limit);
    for (const Holder& holder : holders) {
      if (!holder.gpus.intersects(pool - free_gpus_)) continue;
      clauses_.push_back(
          fmt::format("{} holds {}", printable(holder.name), name_gpus(holder.gpus)));
    }
    return join(clauses_, "; ");
  }

  std::string not_near_gpus() {
    of_interest_ = {};
    for (const int gpu : free_gpus_) of_interest_ |= topology_.gpu(gpu).cpus;
    return fmt::format(
        "{} near {} GPUs (-bgpus), and too few are near {}{}; -bsoft allows distant CPUs",
        needed(request_.amount), set_count(request_) == 1 ? "the job's" : "each slot's",
        name_gpus(free_gpus_), never_ ? " even with nothing held" : "");
  }

  // Adds the requirements one at a time, and blames the first that does not fit.
  std::string shortage(bool wants_gpus) {
    const int offers = view_.count_offers(view_.everything());
    if (offers < units_needed(request_)) return needed(units_needed(request_)) + found(offers);
    Terms terms = terms_;
    terms.window = false;
    terms.within = 0;
    if (!terms.zones.empty() && !fits(view_, terms)) return not_near(terms);
    terms.within = terms_.within;
    if (terms.within != 0 && !fits(view_, terms)) return not_within(terms);
    return wants_gpus && fits(view_, terms_) ? not_near_gpus() : not_in_window();
  }

  std::string not_near(const Terms& terms) {
    of_interest_ = {};
    for (const CpuSet& zone : terms.zones) of_interest_ |= zone;
    return fmt::format(
        "{}{} near {} (-bnear), among {}{}", failing_slot(terms), needed(request_.amount),
        quote(join(request_.near, ",")), name_cpus(of_interest_),
        never_ ? ", and too few are there even with nothing held" : ", and too few are there");
  }

  std::string not_within(const Terms& terms) const {
    const std::string_view domain = level_name(topology_.level_for(request_.within));
    const Catalog catalog(view_, request_.within, Catalog::Homes::kKept);
    if (catalog.size() == 0) {
      return fmt::format("-bunit {} contradicts -bwithin {}: no {}{} lies inside one {}",
                         to_string(request_.unit), request_.within, never_ ? "" : "free ",
                         level_name(view_.unit_level()), domain);
    }
    int most = 0;
    for (int offer = 0; offer < catalog.size(); ++offer) {
      most = std::max(most, catalog.home_of(offer).size());
    }
    const std::string need = fmt::format("{}{} inside one {} (-bwithin {})", failing_slot(terms),
                                         needed(request_.amount), domain, request_.within);
    if (most < request_.amount)
      return fmt::format("{}, and no {} has more than {}", need, domain, most);
    return fmt::format("{}{}, and no {} has that many left", need,
                       terms.zones.empty() ? "" : " near the slot's device (-bnear)", domain);
  }

  std::string not_in_window() const {
    const Range window = WindowFinder(view_).find();
    const std::string need = fmt::format("{}{} in the window of {}", failing_slot(terms_),
                                         needed(request_.amount), window_options(request_));
    if (window.end == 0 && request_.start != 0) return need + ", but no unit matches -bstart";
    const int offers = view_.count_offers(window);
    if (offers < request_.amount) return need + found(offers);
    return need + ", and too few in that window meet the rest of the request";
  }

  void name_filter(std::string_view name, std::string_view filter) {
    Bitmap masked(topology_);
    if (!apply_filter(topology_, filter, masked)) {
      clauses_.push_back(fmt::format("{} {}", name, filter_mismatch(topology_, filter)));
    } else if (const CpuSet cpus = masked.to_cpus(topology_); !cpus.empty()) {
      clauses_.push_back(fmt::format("{} masks {}", name, name_cpus(cpus)));
    }
  }

  void name_pool(std::string_view name, const CpuSet& pool) {
    if (pool.contains(topology_.cpus())) return;
    clauses_.push_back(fmt::format("{}{}", name, name_cpus(pool & topology_.cpus())));
    of_interest_ &= pool;
  }

  void name_limits() {
    if (scope_.pool != nullptr) name_pool("the parent binding has ", *scope_.pool);
    if (request_.allowed) name_pool("-allowed leaves ", *request_.allowed);
    name_filter("-bfilter", request_.filter);
    name_filter("the site's filter", occupancy_.rules().filter);
    if (is_kept_from_gpus(occupancy_, request_, scope_) && topology_.gpu_count() > 0) {
      clauses_.push_back(fmt::format(
          "the site keeps {} near each free GPU (cores_per_gpu)",
          count_units(topology_, Request{.either_kind = true}, occupancy_.rules().cores_per_gpu)));
    }
  }

  void name_holders(std::span<const Holder> holders) {
    constexpr int kMostNamed = 8;
    CpuSet unnamed = occupancy_.held();
    if (scope_.also_busy != nullptr) unnamed |= *scope_.also_busy;
    unnamed &= of_interest_;
    const CpuSet held = unnamed;
    int count = 0;
    for (const Holder& holder : holders) {
      if (!holder.cpus.intersects(held)) continue;
      unnamed -= holder.cpus;
      if (++count > kMostNamed) continue;
      clauses_.push_back(
          fmt::format("{} holds {}", printable(holder.name), name_cpus(holder.cpus)));
    }
    if (count > kMostNamed) {
      clauses_.push_back(fmt::format("{}{} {} the rest", unnamed.empty() ? "" : "at least ",
                                     count_of(count - kMostNamed, "more job"),
                                     by_count(count - kMostNamed, "holds", "hold")));
    } else {
      name_state(unnamed, "held");
    }
  }

  void name_state(const CpuSet& cpus, std::string_view state) {
    if (!cpus.empty()) clauses_.push_back(cpus_are(cpus, state));
  }

  void name_withheld() {
    const SiteRules& rules = occupancy_.rules();
    name_state(rules.offline & of_interest_, "offline");
    name_state(rules.isolated & of_interest_, "isolated");
    name_state(topology_.whole_cores(rules.reserved) & of_interest_, "reserved by the site");
  }

  const Occupancy& occupancy_;
  const Topology& topology_;
  const View& view_;
  const Request& request_;
  const Scope& scope_;
  bool never_;
  Terms terms_;
  GpuSet free_gpus_;
  CpuSet of_interest_;  // the CPUs that could have helped
  std::vector<std::string> clauses_;
};

}  // namespace

std::string refusal_reason(const Occupancy& occupancy, const Request& request, const Scope& scope,
                           const Decision& decision, std::span<const Holder> holders,
                           std::string_view gpu_limit) {
  if (decision.granted()) return "";
  const Topology& topology = occupancy.topology();
  if (const std::string* name = unknown_device(topology, request))
    return no_such_device(topology, *name);
  if (lacks_hardware(topology, request)) return "-bmem hbm: this host has no high-bandwidth memory";
  const bool never = decision.outcome == Decision::Outcome::kNever;
  const std::optional<Bitmap> busy =
      busy_for(occupancy, request, scope, never ? Load::kIdle : Load::kPresent);
  if (!busy) return "-bfilter " + filter_mismatch(topology, request.filter);
  Request least = request;
  if (least.amount == kAll) least.amount = 1;
  const View view(occupancy, least, *busy);
  return Reasoner(occupancy, view, scope, never).reason(holders, gpu_limit);
}

}  // namespace bindd

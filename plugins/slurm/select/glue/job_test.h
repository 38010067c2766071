// One call of select_p_job_test, and the calls to the real cons_tres that answer it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "plugins/slurm/select/cons_tres.h"
#include "plugins/slurm/select/glue/node_table.h"

namespace bindd::slurm {

using JobTestFunction = int(job_record_t*, bitstr_t*, std::uint32_t, std::uint32_t, std::uint32_t,
                            std::uint16_t, list_t*, list_t**, resv_exc_t*, will_run_data_t*);

struct Call {
  JobTestFunction* real;
  job_record_t* job;
  bitstr_t* nodes;  // the nodes to choose from, and afterwards the chosen nodes
  std::uint32_t min_nodes;
  std::uint32_t max_nodes;
  std::uint32_t wanted_nodes;
  std::uint16_t mode;
  list_t* preemptible;
  list_t** victims;
  resv_exc_t* reserved;
  will_run_data_t* period;

  int pass_on() const {
    return real(job, nodes, min_nodes, max_nodes, wanted_nodes, mode, preemptible, victims,
                reserved, period);
  }
};

class JobTest final : public ConsTres {
 public:
  JobTest(const Call& call, NodeTable& table);

  // Slurm's own answer. It is not worked out again while it is still the last answer.
  int slurms_own();
  int slurms_own_without_preemption();
  // What the last answer allocated. Returns nothing if the answer failed, or its victims must end.
  std::optional<Allocation> allocation();
  // The nodes of the last answer.
  std::vector<int> chosen_nodes();
  // Makes this forecast the answer.
  int adopt(const Forecast& forecast);
  // Takes the last answer back.
  int refuse();

  bitstr_t* offered() const { return offered_.get(); }

  std::span<const Node> nodes() override { return choice().nodes; }
  bool has_departures() override { return !leavers().empty(); }
  std::optional<Departure> next_departure() override;
  std::optional<Allocation> allocate(std::span<const Offer> offers, int node_count) override;
  std::optional<Allocation> preempt(std::span<const Offer> offers, int node_count,
                                    Victims victims) override;
  std::optional<Forecast> forecast(std::span<const Offer> offers, int node_count) override;

 private:
  struct Leaver {
    std::time_t time;
    job_resources_t* resources;
  };

  const NodeChoice& choice();
  int position_of(int index);
  Allocation shares_of(const job_resources_t& resources);
  const std::vector<Leaver>& leavers();
  int ask(const Call& call);
  int ask_with(std::span<const Offer> offers, int node_count, Call call);

  const Call call_;
  NodeTable& table_;
  const OwnedBits offered_;
  std::optional<NodeChoice> choice_;
  std::optional<std::vector<Leaver>> leavers_;
  size_t departed_ = 0;
  int result_ = SLURM_ERROR;
  bool own_is_last_ = false;
  bool has_asked_ = false;
};

}  // namespace bindd::slurm

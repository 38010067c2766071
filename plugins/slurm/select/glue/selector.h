// Answers select_p_job_test for the jobs that bindd places, and passes other jobs to cons_tres.
#pragma once

#include <memory>

#include "plugins/slurm/controller/cluster.h"
#include "plugins/slurm/select/glue/job_test.h"
#include "plugins/slurm/select/patience.h"
#include "plugins/slurm/select/placer.h"

namespace bindd::slurm {

class Selector {
 public:
  explicit Selector(std::unique_ptr<Cluster> cluster);

  // This may throw, and may then leave the call's nodes changed.
  int answer(const Call& call);

 private:
  int start_plain(const Call& call);
  int forecast_plain(const Call& call);
  int start_request(const Call& call);
  int forecast_request(const Call& call);
  int test_request(const Call& call);
  bool may_wait(const Call& call) const;
  Patience::Time deadline_of(const job_record_t& job);

  std::unique_ptr<Cluster> cluster_;
  NodeTable table_;
  Placer placer_;
  Patience patience_;
};

}  // namespace bindd::slurm

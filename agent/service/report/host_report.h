// The host's status at one moment, as text for any number of readers. Each job's topology string is
// as long as the host, so it is spelled only when a reader gets there.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "agent/api/answers.h"
#include "agent/service/site.h"

namespace bindd {

class HostReport {
 public:
  struct Job {
    explicit Job(const Grant& without_topology);

    CpuSet cpus;
    std::string text;
    size_t gap;  // where its topology belongs
  };
  using Jobs = std::map<GrantNumber, Job>;

  class Reader {
   public:
    Reader(std::shared_ptr<const HostReport> report, bool brief)
        : report_(std::move(report)), next_(report_->jobs_.begin()), brief_(brief) {}

    // Adds the next few pages of JSON to `out`, and says whether they were the last.
    bool read(std::string& out);
    bool has_begun() const { return next_ != report_->jobs_.begin(); }
    const HostReport* report() const { return report_.get(); }

   private:
    std::shared_ptr<const HostReport> report_;
    Jobs::const_iterator next_;
    bool brief_;
  };

  HostReport(Site site, const HostStatus& without_jobs, Jobs jobs);

  // The memory that it takes, roughly.
  size_t bytes() const { return bytes_; }

 private:
  Site site_;
  std::string text_;
  size_t gap_;  // where the jobs belong
  Jobs jobs_;
  size_t bytes_;
};

}  // namespace bindd

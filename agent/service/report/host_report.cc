#include "agent/service/report/host_report.h"

#include "agent/api/encode.h"

namespace bindd {
namespace {

constexpr size_t kBytesOfOneRead = 16'384;

// No text of a user's can pass for a key, since its quotes are escaped.
size_t end_of_key(std::string_view json, std::string_view key) {
  return json.find(key) + key.size();
}

}  // namespace

HostReport::Job::Job(const Grant& without_topology)
    : cpus(without_topology.cpus),
      text(encode(without_topology)),
      gap(end_of_key(text, R"("topology":")")) {
  text.shrink_to_fit();
}

HostReport::HostReport(Site site, const HostStatus& without_jobs, Jobs jobs)
    : site_(std::move(site)),
      text_(encode(without_jobs)),
      gap_(end_of_key(text_, R"("jobs":[)")),
      jobs_(std::move(jobs)),
      bytes_(text_.size()) {
  for (const auto& [grant, job] : jobs_) bytes_ += sizeof job + job.text.size();
}

bool HostReport::Reader::read(std::string& out) {
  const HostReport& report = *report_;
  if (!has_begun()) out.append(report.text_, 0, report.gap_);
  for (const size_t enough = out.size() + kBytesOfOneRead; next_ != report.jobs_.end(); ++next_) {
    if (out.size() >= enough) return false;
    const Job& job = next_->second;
    if (has_begun()) out += ',';
    out.append(job.text, 0, job.gap);
    if (!brief_) out += report.site_.topology().to_string(job.cpus);
    out.append(job.text, job.gap);
  }
  out.append(report.text_, report.gap_);
  return true;
}

}  // namespace bindd
